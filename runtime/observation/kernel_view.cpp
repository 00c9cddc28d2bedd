#include "runtime/observation/kernel_view.hpp"

#include "runtime/base/small_file.hpp"

namespace bulkhead::detail {
namespace {

std::string task_file(int thread, const char* file) {
  return read_small_file("/proc/self/task/" + std::to_string(thread) + '/' + file);
}

}  // namespace

KernelView::KernelView(int thread) {
  // "ID (NAME) STATE ...", where the name may hold anything and the rest holds no bracket.
  const std::string stat = task_file(thread, "stat");
  const std::size_t name_end = stat.rfind(')');
  if (name_end == std::string::npos || name_end + 2 >= stat.size()) return;
  is_asleep = stat[name_end + 2] == 'S' || stat[name_end + 2] == 'D';
  if (is_asleep) function = task_file(thread, "wchan");
  if (function == "0") function.clear();
}

}  // namespace bulkhead::detail
