#pragma once

#include <initializer_list>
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
  Part(const std::byte* first, std::size_t size) : span(first, size) {}
};

/// The parameter of a vectored write: a braced list of pieces, or a container of them. It borrows
/// their bytes.
struct Parts {
  Parts(std::initializer_list<Part> list) : all(list) {}
  template <class Container>
    requires std::convertible_to<typename Container::value_type, Part>
  Parts(const Container& container) : all(container.begin(), container.end()) {}

  std::vector<Part> all;
};

}  // namespace bulkhead::detail
