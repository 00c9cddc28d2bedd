#include "runtime/observation/kernel_view.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

namespace bulkhead::detail {
namespace {

// Not a stream, whose descriptor a child of another thread would inherit.
std::string start_of_task_file(int thread, const char* file) {
  const std::string path = "/proc/self/task/" + std::to_string(thread) + '/' + file;
  std::string text(128, '\0');
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return {};
  const ssize_t size = read(fd, text.data(), text.size());
  close(fd);
  text.resize(static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
  return text;
}

}  // namespace

KernelView::KernelView(int thread) {
  // "ID (NAME) STATE ...", where the name may hold anything and the rest holds no bracket.
  const std::string stat = start_of_task_file(thread, "stat");
  const std::size_t name_end = stat.rfind(')');
  if (name_end == std::string::npos || name_end + 2 >= stat.size()) return;
  is_asleep = stat[name_end + 2] == 'S' || stat[name_end + 2] == 'D';
  if (is_asleep) function = start_of_task_file(thread, "wchan");
  if (function == "0") function.clear();
}

}  // namespace bulkhead::detail
