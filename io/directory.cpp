#include "bulkhead/directory.hpp"

#include <dirent.h>
#include <sys/stat.h>

#include <array>
#include <cstring>
#include <string_view>

#include "io/calls.hpp"
#include "io/file_core.hpp"
#include "io/file_status.hpp"
#include "io/opening.hpp"
#include "io/paths.hpp"
#include "io/system.hpp"

namespace bulkhead {
namespace detail {
namespace {

/// One of the kernel's records, which have the layout of `dirent64` but end with their names.
class Record {
 public:
  explicit Record(char* start) noexcept : start_(start) {}

  const char* name() const noexcept { return start_ + offsetof(dirent64, d_name); }
  char& type() const noexcept { return start_[offsetof(dirent64, d_type)]; }
  std::size_t size() const noexcept {
    decltype(dirent64::d_reclen) size = 0;
    std::memcpy(&size, start_ + offsetof(dirent64, d_reclen), sizeof size);
    return size;
  }

 private:
  char* start_;
};

struct Listing {
  std::size_t size = 0;
  bool is_last = false;
  alignas(dirent64) std::array<char, std::size_t{16} << 10> records{};
};

/// Some file systems do not give types with names.
void fill_in_type(int directory, Record record) noexcept {
  struct statx found{};
  system_call(SYS_statx, directory, record.name(), AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT,
              STATX_TYPE, &found);
  record.type() = static_cast<char>(IFTODT(found.stx_mode));
}

}  // namespace

int list_some(OperationCore& op) noexcept {
  auto& batch = *static_cast<Listing*>(op.data);
  int& fd = op.descriptor->fd;
  if (fd < 0) {
    const long opened = system_call(SYS_openat, AT_FDCWD, op.path, O_DIRECTORY | O_CLOEXEC);
    if (opened < 0) return static_cast<int>(opened);
    fd = static_cast<int>(opened);
  }
  // Reading on to the end lets most directories take one batch and hold no descriptor after it.
  constexpr std::size_t room_for_any_record = 2048;
  while (!batch.is_last && batch.records.size() - batch.size >= room_for_any_record) {
    const long got = system_call(SYS_getdents64, fd, &batch.records[batch.size],
                                 batch.records.size() - batch.size);
    // With records in hand, an error is left for the next batch to meet.
    if (got < 0) return batch.size == 0 ? static_cast<int>(got) : 0;
    batch.is_last = got == 0;
    for (const std::size_t end = batch.size + static_cast<std::size_t>(got); batch.size < end;) {
      const Record record(&batch.records[batch.size]);
      if (record.type() == DT_UNKNOWN) fill_in_type(fd, record);
      batch.size += record.size();
    }
  }
  if (batch.is_last) system_call(SYS_close, std::exchange(fd, -1));
  return 0;
}

}  // namespace detail

Directory::Directory(std::shared_ptr<detail::IoCore> pool, std::string path)
    : core_(new detail::FileCore(std::move(pool), std::move(path))) {}

const std::string& Directory::path() const noexcept { return core_->path; }

Task<> Directory::refill() {
  const auto batch = std::make_unique<detail::Listing>();
  co_await detail::open_after_closes(*core_->pool, {.code = detail::IoCode::list,
                                                    .fd = core_->fd,
                                                    .path = path().c_str(),
                                                    .data = batch.get(),
                                                    .error = detail::path_error(path()),
                                                    .descriptor = core_.get()});
  records_.assign(batch->records.data(), batch->records.data() + batch->size);
  position_ = 0;
  is_last_batch_ = batch->is_last;
}

Task<std::optional<DirectoryEntry>> Directory::next() { return detail::as_operation(take_entry()); }

Task<std::optional<DirectoryEntry>> Directory::take_entry() {
  for (;;) {
    while (position_ < records_.size()) {
      const detail::Record record(&records_[position_]);
      position_ += record.size();
      const std::string_view name = record.name();
      if (name == "." || name == "..") continue;
      co_return DirectoryEntry{std::string(name), detail::type_of_mode(DTTOIF(record.type()))};
    }
    if (is_last_batch_) co_return std::nullopt;
    co_await refill();
  }
}

Walk::Walk(std::shared_ptr<detail::IoCore> pool, std::vector<std::string> roots)
    : pool_(std::move(pool)), roots_(std::move(roots)) {}

Task<std::optional<WalkEntry>> Walk::next() { return detail::as_operation(take_entry()); }

Task<std::optional<WalkEntry>> Walk::take_entry() {
  WalkEntry found;
  try {
    while (!ancestors_.empty()) {
      const std::optional<DirectoryEntry> entry = co_await ancestors_.back().next();
      if (entry) {
        const std::string& parent = ancestors_.back().path();
        found = {parent + (parent.ends_with('/') ? "" : "/") + entry->name, entry->type};
        break;
      }
      ancestors_.pop_back();
    }
  } catch (const IoError&) {
    found = {ancestors_.back().path(), FileType::directory, std::current_exception()};
    ancestors_.pop_back();
    co_return found;
  }
  const bool is_root = ancestors_.empty();
  if (is_root && next_root_ == roots_.size()) co_return std::nullopt;
  if (is_root) found.path = roots_[next_root_];
  try {
    if (found.type == FileType::unknown) {
      const int flags = is_root ? 0 : AT_SYMLINK_NOFOLLOW;
      found.type = (co_await detail::stat(*pool_, found.path, flags)).type;
    }
  } catch (const IoError&) {
    found.error = std::current_exception();
  }
  if (is_root) ++next_root_;
  if (found.type == FileType::directory) ancestors_.emplace_back(pool_, found.path);
  co_return found;
}

}  // namespace bulkhead
