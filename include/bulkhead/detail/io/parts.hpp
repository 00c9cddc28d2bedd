#pragma once

#include <initializer_list>
#include <iterator>
#include <span>
#include <vector>

#include "bulkhead/detail/base/borrowed.hpp"

namespace bulkhead::detail {

/// One piece of a vectored write: bytes or text.
struct Part : std::span<const std::byte> {
  template <std::convertible_to<BorrowedBytes> From>
  Part(const From& bytes) : span(BorrowedBytes(bytes).view) {}
  template <std::convertible_to<std::string_view> From>
  Part(const From& text) : span(bytes_of(text)) {}
  // For a braced list.
  Part() = default;
  template <class First, class End>
    requires std::constructible_from<std::span<const std::byte>, First, End>
  Part(First first, End end) : span(first, end) {}
};

/// The parameter of a vectored write: a braced list of pieces, or a container of them. It borrows
/// their bytes.
struct Parts {
  Parts(std::initializer_list<Part> list) : all(list) {}
  template <class Container>
    requires std::convertible_to<typename Container::value_type, Part>
  Parts(const Container& container) : all(container.begin(), container.end()) {}
  template <std::input_iterator Iterator>
    requires std::convertible_to<std::iter_reference_t<Iterator>, Part>
  Parts(Iterator first, Iterator last) : all(first, last) {}

  std::vector<std::byte> joined() const {
    std::vector<std::byte> bytes;
    for (const Part& part : all) bytes.insert(bytes.end(), part.begin(), part.end());
    return bytes;
  }

  std::vector<Part> all;
};

}  // namespace bulkhead::detail
