#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bulkhead/plan.hpp"

namespace bulkhead::detail {

/// Starts threads and allocates memory where a plan says, and remembers what the system refused.
/// One to a runtime; safe to use from any thread.
class Placer {
 public:
  /// Under `strict`, a refusal throws std::system_error instead of being noted.
  Placer(const Machine& machine, bool strict);

  void note_refusal(const std::string& what);
  std::vector<std::string> refusals() const;

  /// Zeroed pages on `node` (-1: anywhere), to be returned with `free_pages`. Throws bad_alloc.
  void* allocate_pages(std::size_t bytes, int node);
  static void free_pages(void* pages, std::size_t bytes) noexcept;
};

struct ThreadSpec {
  std::string pool;  ///< The thread's name is this, shortened if need be, and a distinct number.
  ThreadPlan where;
  std::optional<int> nice;
  std::size_t stack_size = default_stack_size;
  bool runs_user_code = true;  ///< If not, every signal is blocked on it.
};

/// A thread that has its name, mask, priority and memory policy before its body starts.
class Thread {
 public:
  Thread() = default;
  /// Throws std::system_error if the thread cannot be made.
  Thread(Placer& placer, const ThreadSpec& spec, std::function<void()> body);
  Thread(Thread&&) noexcept;
  Thread& operator=(Thread&&) noexcept;
  ~Thread();  ///< Joins.

  bool joinable() const noexcept;
  void join() noexcept;
  void detach() noexcept;
  void move_to(Placer& placer, const ThreadPlan& where);
};

}  // namespace bulkhead::detail
