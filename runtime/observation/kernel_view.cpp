#include "runtime/observation/kernel_view.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>

#include <cstdint>
#include <filesystem>
#include <sstream>

#include "runtime/base/cpu_clock.hpp"
#include "runtime/base/small_file.hpp"

namespace bulkhead::detail {
namespace {

std::string task_file(int thread, const char* file) {
  return read_small_file("/proc/self/task/" + std::to_string(thread) + '/' + file);
}

std::istringstream fields_in(const std::string& text) {
  std::istringstream fields(text);
  fields.imbue(std::locale::classic());
  return fields;
}

}  // namespace

KernelView::KernelView(int thread) {
  // "ID (NAME) STATE ...", where the name may hold anything and the rest holds no bracket.
  const std::string stat = task_file(thread, "stat");
  const std::size_t name_begin = stat.find('(') + 1, name_end = stat.rfind(')');
  if (name_end == std::string::npos || name_end + 2 >= stat.size()) return;
  name = stat.substr(name_begin, name_end - name_begin);
  is_asleep = stat[name_end + 2] == 'S' || stat[name_end + 2] == 'D';
  has_ended = stat[name_end + 2] == 'Z';
  if (is_asleep) function = task_file(thread, "wchan");
  if (function == "0") function.clear();

  constexpr int state_field = 3, system_time_field = 15;  // As proc(5) numbers them.
  std::istringstream fields = fields_in(stat.substr(name_end + 2));
  std::string skipped;
  for (int field = state_field; field < system_time_field; ++field) fields >> skipped;
  std::int64_t ticks = 0;
  fields >> ticks;
  system_time = ticks * kernel_tick();
}

bool is_waiting_for_lock(int thread) {
  // The call's number and its arguments, or else "running".
  std::istringstream fields = fields_in(task_file(thread, "syscall"));
  long call = -1;
  std::uint64_t word = 0, operation = 0, value = 0;
  if (!(fields >> call >> std::hex >> word >> operation >> value) || call != SYS_futex)
    return false;
  const int command = static_cast<int>(operation) & FUTEX_CMD_MASK;
  if (command == FUTEX_LOCK_PI) return true;
  // The word of a mutex that has waiters holds 2, and those of a read-write lock hold 2 or 3.
  const auto expected = static_cast<std::uint32_t>(value);
  return (command == FUTEX_WAIT && expected == 2) ||
         (command == FUTEX_WAIT_BITSET && (expected == 2 || expected == 3));
}

std::optional<SchedulerTimes> scheduler_times(int thread) {
  std::istringstream fields = fields_in(task_file(thread, "schedstat"));
  std::int64_t running = 0, waiting = 0, slices = 0;
  // A kernel that keeps no such account writes zeros.
  if (!(fields >> running >> waiting >> slices) || slices == 0) return std::nullopt;
  return SchedulerTimes{std::chrono::nanoseconds(running), std::chrono::nanoseconds(waiting)};
}

std::vector<int> thread_ids() {
  std::vector<int> ids;
  std::error_code error;
  for (std::filesystem::directory_iterator task("/proc/self/task", error), end;
       !error && task != end; task.increment(error)) {
    ids.push_back(std::stoi(task->path().filename()));
  }
  return ids;
}

}  // namespace bulkhead::detail
