#pragma once

#include <type_traits>
#include <utility>
#include <variant>

namespace bulkhead::detail {

/// What holds a result of type T: `void` becomes std::monostate.
template <class T>
using Value = std::conditional_t<std::is_void_v<T>, std::monostate, std::remove_cvref_t<T>>;

template <class F, class... Args>
using CallValue = Value<std::invoke_result_t<F, Args...>>;

template <class F, class... Args>
[[gnu::always_inline]] inline CallValue<F, Args...> call(F&& function, Args&&... args) {
  if constexpr (std::is_void_v<std::invoke_result_t<F, Args...>>) {
    std::forward<F>(function)(std::forward<Args>(args)...);
    return {};
  } else {
    return std::forward<F>(function)(std::forward<Args>(args)...);
  }
}

/// The inverse of `Value`.
template <class T>
T unwrap(Value<T>&& value) {
  if constexpr (!std::is_void_v<T>) return std::move(value);
}

}  // namespace bulkhead::detail
