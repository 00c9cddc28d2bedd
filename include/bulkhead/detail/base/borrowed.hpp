#pragma once

#include <concepts>
#include <cstddef>
#include <span>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "bulkhead/detail/base/compiler.hpp"

// Marks a parameter that the result refers to, so that Clang warns where the result outlives it.
#if __has_cpp_attribute(clang::lifetimebound)
#define BULKHEAD_BORROWED [[clang::lifetimebound]]
#else
#define BULKHEAD_BORROWED
#endif

namespace bulkhead::detail {

/// A container or an array, as opposed to a view of bytes that lie elsewhere.
template <class T>
concept OwnsBytes = !std::ranges::enable_borrowed_range<T> &&
                    (!std::is_trivially_copyable_v<T> || std::is_array_v<T> ||
                     requires { std::tuple_size<T>::value; });

/// A parameter that takes whatever a `View` would. Clang loses sight of a container that converts
/// to a standard view, and can follow it through this.
template <class View>
struct Borrowed {
  template <std::convertible_to<View> From>
    requires OwnsBytes<std::remove_cvref_t<From>>
  Borrowed(From&& container BULKHEAD_BORROWED) : view(static_cast<From&&>(container)) {}

  template <std::convertible_to<View> From>
  Borrowed(From&& other_view) : view(static_cast<From&&>(other_view)) {}

  // For a braced list.
  Borrowed() = default;
  template <class Iterator>
    requires std::constructible_from<View, Iterator, std::size_t>
  Borrowed(Iterator first, std::size_t size) : view(first, size) {}
  template <class Iterator, std::sentinel_for<Iterator> End>
    requires std::constructible_from<View, Iterator, End>
  Borrowed(Iterator first, End last) : view(first, last) {}

  View view;
};

using BorrowedBuffer = Borrowed<std::span<std::byte>>;
using BorrowedBytes = Borrowed<std::span<const std::byte>>;
using BorrowedText = Borrowed<std::string_view>;

inline std::span<const std::byte> bytes_of(BorrowedText text) noexcept {
  return {reinterpret_cast<const std::byte*>(text.view.data()), text.view.size()};
}

}  // namespace bulkhead::detail
