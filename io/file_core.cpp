#include "io/file_core.hpp"

#include "io/io_core.hpp"
#include "io/system.hpp"

namespace bulkhead::detail {

namespace {

FileCore& closed_by(Runnable& close) noexcept {
  return *static_cast<FileCore*>(static_cast<OperationCore&>(close).data);
}

}  // namespace

/// The `ResumeTarget` of every close. It runs on the thread that finished the close.
struct FileCore::AfterClose final : Executor {
  void schedule(std::span<Runnable* const> batch, Affinity /*affinity*/) noexcept override {
    for (Runnable* close : batch) {
      ++closed_by(*close).pool->closes_ended;
      Ref<FileCore>::adopt(&closed_by(*close))->has_closed_.raise();
    }
  }
};

FileCore::FileCore(std::shared_ptr<IoCore> owner, std::string name) noexcept
    : Descriptor(std::move(owner)),
      path(std::move(name)),
      close_(*pool, {.code = IoCode::close, .path = path.c_str(), .data = this}) {}

Task<> FileCore::close_and_wait(Ref<FileCore> file) {
  if (!file) co_return;
  file->pool->services().process.require_current();
  file->close();
  auto turn = file->closers_.lock();
  turn.ignore_stop();
  const Mutex::Guard guard = co_await turn;
  if (std::exchange(file->is_close_awaited_, true)) co_return;
  auto closed = file->has_closed_.wait("the close of a file");
  closed.ignore_stop();
  co_await closed;
  if (file->close_.status != Status::ok) file->close_.throw_outcome();
}

void FileCore::close_fd() noexcept {
  if (fd < 0) return has_closed_.raise();
  if (!pool->services().process.is_current()) {
    system_call(SYS_close, fd);
    return;
  }
  if (is_in_table) pool->files.remove(*this);
  static constinit AfterClose after_close;
  close_.fd = fd;
  close_.target = {&after_close, this_thread.target.affinity};
  retain();
  ++pool->closes_begun;
  pool->submit(close_);
}

void FileCore::destroy() noexcept {
  if (close_.status == Status::ok || is_close_awaited_) {
    delete this;
    return;
  }
  close_.run = [](Runnable& close) noexcept {
    const std::unique_ptr<FileCore> file(&closed_by(close));
    IoCore& owner = *file->pool;
    call_hook(owner.services().reporter, owner.name(), "close",
              [&] { file->close_.throw_outcome(); });
  };
  pool->run_user_code(close_);
}

}  // namespace bulkhead::detail
