#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace bulkhead::detail {

/// A name such as "score-3" that fits Linux's 15 bytes and that, for as long as this object
/// lives, no other in the process has. Numbers are reused, lowest first.
class ThreadName {
 public:
  explicit ThreadName(std::string_view pool);
  ThreadName(const ThreadName&) = delete;
  ThreadName& operator=(const ThreadName&) = delete;
  ~ThreadName();

  const std::string& text() const { return text_; }

 private:
  std::string family_;
  std::size_t number_ = 0;
  std::string text_;
};

}  // namespace bulkhead::detail
