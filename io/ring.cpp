#include "io/ring.hpp"

#include <liburing.h>
#include <poll.h>
#include <sys/stat.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "io/steps.hpp"
#include "runtime/topology/id_mask.hpp"

namespace bulkhead::detail {
namespace {

// Any other tag is the address of an operation.
enum : std::uint64_t { doorbell_tag = 1, watch_tag, cancel_tag };

// Completions are processed only when this thread asks, and a flag says when it should.
constexpr unsigned setup_flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN |
                                 IORING_SETUP_TASKRUN_FLAG | IORING_SETUP_SUBMIT_ALL;

void require(int result, const char* call) {
  if (result < 0) throw std::system_error(-result, std::generic_category(), call);
}

/// What was not submitted stays in the queue for the next try.
void check_entered(int result) noexcept {
  if (result >= 0 || result == -EINTR || result == -EAGAIN || result == -EBUSY ||
      result == -ENOMEM) {
    return;
  }
  // The kernel may hold callers' buffers and will never say when it lets go: nothing is safe.
  std::fprintf(stderr, "bulkhead: a working io_uring broke: %s\n", std::strerror(-result));
  std::abort();
}

}  // namespace

void Ring::Exit::operator()(io_uring* ring) const noexcept {
  io_uring_queue_exit(ring);
  delete ring;
}

Ring::Ring(std::size_t depth, unsigned most_kernel_threads, int doorbell) : doorbell_(doorbell) {
  results_.reserve(depth + 1);
  auto fresh = std::make_unique<io_uring>();
  require(io_uring_queue_init(static_cast<unsigned>(2 * depth + 2), fresh.get(), setup_flags),
          "io_uring_setup");
  ring_.reset(fresh.release());
  // A filter may deny any one of the three calls.
  require(io_uring_get_events(ring_.get()), "io_uring_enter");
  unsigned limits[] = {most_kernel_threads, most_kernel_threads};
  require(io_uring_register_iowq_max_workers(ring_.get(), limits), "io_uring_register");
}

Ring::~Ring() {
  // Closing a ring does not wait, and the kernel has the address of `doorbell_count_`.
  if (!doorbell_armed_) return;
  io_uring_prep_cancel64(entry(cancel_tag), doorbell_tag, 0);
  ++cancels_owed_;
  for (exchange(); doorbell_armed_; exchange()) {
    check_entered(io_uring_submit_and_wait(ring_.get(), 1));
  }
}

std::error_code Ring::pin_kernel_threads(const std::vector<int>& cpus) {
  IdMask mask(cpus);
  return {-io_uring_register_iowq_aff(ring_.get(), mask.bytes(), mask.cpu_set()),
          std::generic_category()};
}

/// liburing's prep functions leave the tag as it is.
io_uring_sqe* Ring::entry(std::uint64_t tag) noexcept {
  io_uring_sqe* sqe = io_uring_get_sqe(ring_.get());
  io_uring_sqe_set_data64(sqe, tag);
  return sqe;
}

void Ring::start(IoOperation& op) noexcept {
  io_uring_sqe* sqe = entry(reinterpret_cast<std::uintptr_t>(&op));
  switch (op.code) {
    case IoCode::open:
      return io_uring_prep_openat(sqe, AT_FDCWD, op.path, op.flags, op.mode);
    case IoCode::close:
      return io_uring_prep_close(sqe, op.fd);
    case IoCode::read:
    case IoCode::write:
    case IoCode::read_some:
    case IoCode::write_all: {
      const Transfer step(op);
      io_uring_prep_rw(is_output(op) ? IORING_OP_WRITE : IORING_OP_READ, sqe, op.fd, step.data,
                       step.size, static_cast<std::uint64_t>(step.offset));
      sqe->rw_flags = step.flags;
      return;
    }
    case IoCode::stat:
      return io_uring_prep_statx(sqe, op.fd < 0 ? AT_FDCWD : op.fd, stat_path(op), op.flags,
                                 STATX_BASIC_STATS, static_cast<struct statx*>(op.data));
    case IoCode::sync:
      return io_uring_prep_fsync(sqe, op.fd, op.flags != 0 ? IORING_FSYNC_DATASYNC : 0);
    case IoCode::rename:
      return io_uring_prep_renameat(sqe, AT_FDCWD, op.path, AT_FDCWD,
                                    static_cast<const char*>(op.data), 0);
    case IoCode::remove:
      return io_uring_prep_unlinkat(sqe, AT_FDCWD, op.path, op.flags);
    case IoCode::make_directory:
      return io_uring_prep_mkdirat(sqe, AT_FDCWD, op.path, op.mode);
    case IoCode::resize:
    case IoCode::list:
      std::abort();  // See `ring_can_do`.
  }
}

void Ring::cancel(IoOperation& op) noexcept {
  // The kernel takes entries in order and cancels on the spot, so this cannot hit a later
  // operation at the same address.
  io_uring_prep_cancel64(entry(cancel_tag), reinterpret_cast<std::uintptr_t>(&op), 0);
  ++cancels_owed_;
}

void Ring::watch(int fd) noexcept {
  if (!std::exchange(watching_, true)) io_uring_prep_poll_add(entry(watch_tag), fd, POLLIN);
}

bool Ring::needs_entering() const noexcept {
  const unsigned flags = __atomic_load_n(ring_->sq.kflags, __ATOMIC_RELAXED);
  return io_uring_sq_ready(ring_.get()) != 0 || (flags & IORING_SQ_TASKRUN) != 0;
}

bool Ring::has_news() const noexcept {
  return needs_entering() || io_uring_cq_ready(ring_.get()) != 0;
}

std::span<const Ring::Result> Ring::exchange() noexcept {
  if (needs_entering()) check_entered(io_uring_submit_and_get_events(ring_.get()));
  results_.clear();
  unsigned head = 0;
  unsigned seen = 0;
  io_uring_cqe* cqe = nullptr;
  io_uring_for_each_cqe(ring_.get(), head, cqe) {
    ++seen;
    switch (cqe->user_data) {
      case doorbell_tag:
        doorbell_armed_ = false;
        break;
      case cancel_tag:
        --cancels_owed_;
        break;
      case watch_tag:
        watching_ = false;
        results_.push_back({nullptr, cqe->res});
        break;
      default:
        results_.push_back({reinterpret_cast<IoOperation*>(cqe->user_data), cqe->res});
    }
  }
  io_uring_cq_advance(ring_.get(), seen);
  return results_;
}

void Ring::sleep() noexcept {
  if (!std::exchange(doorbell_armed_, true)) {
    io_uring_prep_read(entry(doorbell_tag), doorbell_, &doorbell_count_, sizeof doorbell_count_, 0);
  }
  check_entered(io_uring_submit_and_wait(ring_.get(), 1));
}

}  // namespace bulkhead::detail
