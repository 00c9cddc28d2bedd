#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "bulkhead/detail/cancel/stop_scope.hpp"

namespace bulkhead {

/// A snapshot of the values of every `ContextKey`. Cheap to copy, and never changes, so any thread
/// may use it, inside a job or not.
class Context {
 public:
  /// No key is set in it.
  Context() = default;
  explicit Context(detail::Ref<const detail::ContextValues> values) : values_(std::move(values)) {}

  /// The caller's context.
  static Context current() noexcept { return Context(Values::share(detail::current_context())); }

  class Guard;
  /// Makes this the current context until the guard ends.
  Guard enter() const noexcept;

  /// A value as text. One that is neither a std::string nor a number is given as "?".
  struct Entry {
    std::string key;  ///< Empty if the key has no name.
    std::string value;
  };
  /// One for each key that is set.
  std::vector<Entry> entries() const;

 private:
  friend struct detail::Access;

  const detail::ContextValues* values() const noexcept { return values_.get(); }

  using Values = detail::Ref<const detail::ContextValues>;
  Values values_;
};

/// Keep it in a local variable: guards end in the reverse order of their making.
class [[nodiscard]] Context::Guard {
 public:
  explicit Guard(Context context) noexcept : context_(std::move(context)) {
    scope_.context = context_.values();
  }

  static void* operator new(std::size_t) = delete;

 private:
  Context context_;
  detail::StopScope scope_{detail::this_thread.scope};
  detail::InScope entered_{&scope_};
};

inline Context::Guard Context::enter() const noexcept { return Guard(*this); }

/// Names a value that follows a job across forks, awaits, pools and continuations. Any thread may
/// use it, inside a job or not. It must outlive the contexts in which it is set.
template <class T>
class ContextKey {
 public:
  constexpr ContextKey() = default;
  /// The name, a string literal, labels the value in dumps and alerts.
  explicit constexpr ContextKey(const char* name) : name_(name) {}
  ContextKey(const ContextKey&) = delete;
  ContextKey& operator=(const ContextKey&) = delete;

  /// Sets the value for the caller, and for work that it starts, until the guard ends. Throws
  /// `std::bad_alloc`, or what moving the value throws.
  Context::Guard set(T value) const {
    auto owned = std::make_shared<const T>(std::move(value));
    return Context::Guard(Context(detail::ContextValues::with(
        detail::current_context(), {this, name_, &as_text, std::move(owned)})));
  }

  /// Null if not set. Good for as long as the guard, or the job that inherited the value.
  const T* get() const noexcept { return find(detail::current_context()); }
  /// The value in `context`, good for as long as that. Null if not set.
  const T* get(const Context& context) const noexcept {
    return find(detail::Access::values(context));
  }

 private:
  static std::string as_text([[maybe_unused]] const void* value) {
    if constexpr (std::is_arithmetic_v<T>) {
      return std::to_string(*static_cast<const T*>(value));
    } else if constexpr (std::is_same_v<T, std::string>) {
      return *static_cast<const T*>(value);
    } else {
      return "?";  // A pointer or a view may outlive what it refers to.
    }
  }

  const T* find(const detail::ContextValues* values) const noexcept {
    return values != nullptr ? static_cast<const T*>(values->find(this)) : nullptr;
  }

  const char* name_ = "";
};

}  // namespace bulkhead
