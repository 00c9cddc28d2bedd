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

template <class T>
concept ByteLike =
    std::same_as<T, char> || std::same_as<T, unsigned char> || std::same_as<T, signed char>;

template <class Range>
using ElementOf = typename decltype(std::span(std::declval<Range&>()))::element_type;

/// Characters side by side that may stand for a `View` of bytes. What is written to must not be a
/// temporary. Text that is only read is left to `BorrowedText`, which stops at a literal's zero.
template <class From, class View>
concept CharactersFor =
    ByteLike<std::remove_const_t<ElementOf<From>>> &&
    (std::is_const_v<typename View::element_type>
         ? !std::convertible_to<From, std::string_view>
         : std::convertible_to<From, std::span<std::remove_const_t<ElementOf<From>>>>);

template <class From, class View>
concept ViewableAs = std::convertible_to<From, View> || CharactersFor<From, View>;

/// A parameter that takes whatever a `View` would, and characters for bytes. Clang loses sight of a
/// container that converts to a standard view, and can follow it through this.
template <class View>
struct Borrowed {
  template <ViewableAs<View> From>
    requires OwnsBytes<std::remove_cvref_t<From>>
  Borrowed(From&& container BULKHEAD_BORROWED) : view(view_of(static_cast<From&&>(container))) {}

  template <ViewableAs<View> From>
  Borrowed(From&& other_view) : view(view_of(static_cast<From&&>(other_view))) {}

  // For a braced list.
  Borrowed() = default;
  template <class Iterator>
    requires std::constructible_from<View, Iterator, std::size_t>
  Borrowed(Iterator first, std::size_t size) : view(first, size) {}
  template <ByteLike Character>
    requires std::same_as<View, std::span<std::byte>>
  Borrowed(Character* first, std::size_t size) : view(reinterpret_cast<std::byte*>(first), size) {}
  template <class Iterator, std::sentinel_for<Iterator> End>
    requires std::constructible_from<View, Iterator, End>
  Borrowed(Iterator first, End last) : view(first, last) {}

  View view;

 private:
  template <class From>
  static View view_of(From&& from) {
    if constexpr (std::convertible_to<From, View>) {
      return static_cast<From&&>(from);
    } else {
      const std::span characters(from);
      return {reinterpret_cast<typename View::pointer>(characters.data()), characters.size()};
    }
  }
};

using BorrowedBuffer = Borrowed<std::span<std::byte>>;
using BorrowedBytes = Borrowed<std::span<const std::byte>>;
using BorrowedText = Borrowed<std::string_view>;

inline std::span<const std::byte> bytes_of(BorrowedText text) noexcept {
  return {reinterpret_cast<const std::byte*>(text.view.data()), text.view.size()};
}

}  // namespace bulkhead::detail
