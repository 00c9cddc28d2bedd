#include "io/ring.hpp"

#include <liburing.h>
#include <poll.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "bulkhead/detail/base/assert.hpp"
#include "io/appends.hpp"
#include "io/calls.hpp"
#include "io/socket_core.hpp"
#include "io/system.hpp"
#include "runtime/topology/id_mask.hpp"

namespace bulkhead::detail {
namespace {

// Any other tag is the address of an operation.
enum : std::uint64_t { wake_event_tag = 1, watch_tag, cancel_tag, nudge_tag };

// Completions are processed only when this thread asks, and a flag says when it should.
constexpr unsigned setup_flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN |
                                 IORING_SETUP_TASKRUN_FLAG | IORING_SETUP_SUBMIT_ALL |
                                 IORING_SETUP_CQSIZE;

// IORING_FEAT_NO_IOWAIT and IORING_ENTER_NO_IOWAIT of Linux 6.15, which older headers lack.
constexpr unsigned feature_no_iowait = 1U << 17;
constexpr unsigned enter_no_iowait = 1U << 7;

// 128 KiB, which may count as locked memory. Sockets that find no slot wait in the epoll set.
constexpr unsigned least_completions = 8192;
// Results of parked calls that are taken in at a time.
constexpr std::size_t parked_batch = 64;

// Orders a ring after any whose addresses it was given. liburing unmaps them without the C library,
// so ThreadSanitizer would take the two rings for one.
constinit std::atomic<unsigned> rings_ended{0};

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
  rings_ended.fetch_add(1, release);  // Pairs with the constructor.
  io_uring_queue_exit(ring);
  delete ring;
}

Ring::Ring(std::size_t depth, unsigned most_kernel_threads, int wake_event)
    : wake_event_(wake_event) {
  results_.reserve(depth + 1 + parked_batch);
  auto fresh = std::make_unique<io_uring>();
  const auto working = static_cast<unsigned>(2 * depth + 3);
  io_uring_params params{};
  params.flags = setup_flags;
  params.cq_entries = std::max(least_completions, 2 * std::bit_ceil(working));
  require(
      io_uring_queue_init_params(std::max<unsigned>(working, parked_batch), fresh.get(), &params),
      "io_uring_setup");
  static_cast<void>(rings_ended.load(acquire));
  parking_slots_ = (params.cq_entries - working) / 2;
  has_no_iowait_ = (params.features & feature_no_iowait) != 0;
  ring_.reset(fresh.release());
  if (ring_->ring_fd <= STDERR_FILENO) {  // As for `private_fd`.
    const int moved = fcntl(ring_->ring_fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    require(moved < 0 ? -errno : 0, "fcntl");
    close(ring_->ring_fd);
    ring_->ring_fd = ring_->enter_ring_fd = moved;
  }
  // A filter may deny any one of the three calls.
  require(io_uring_get_events(ring_.get()), "io_uring_enter");
  unsigned limits[] = {most_kernel_threads, most_kernel_threads};
  require(io_uring_register_iowq_max_workers(ring_.get(), limits), "io_uring_register");
  // The thread then sleeps on its eventfd, which the ring must write to too. A poll of the ring
  // itself would not do: some kernels do not wake it for completions that are deferred.
  if (!has_no_iowait_)
    require(io_uring_register_eventfd(ring_.get(), wake_event), "io_uring_register");
}

Ring::~Ring() { BULKHEAD_ASSERT(parked_ == 0); }

std::error_code Ring::pin_kernel_threads(const std::vector<int>& cpus) {
  IdMask mask(cpus);
  return {-io_uring_register_iowq_aff(ring_.get(), mask.bytes(), mask.cpu_set()),
          std::generic_category()};
}

/// liburing's prep functions leave the tag as it is.
io_uring_sqe* Ring::entry(std::uint64_t tag) noexcept {
  while (io_uring_sq_space_left(ring_.get()) == 0) check_entered(io_uring_submit(ring_.get()));
  io_uring_sqe* sqe = io_uring_get_sqe(ring_.get());
  io_uring_sqe_set_data64(sqe, tag);
  return sqe;
}

void Ring::start(OperationCore& op) noexcept {
  BULKHEAD_ASSERT(is_on_socket(op) ? has_parking() && ring_can_park(op) : ring_can_do(op));
  io_uring_sqe* sqe = entry(reinterpret_cast<std::uintptr_t>(&op));
  if (is_on_socket(op)) ++parked_;
  switch (op.code) {
    case IoCode::read:
    case IoCode::write: {
      const Transfer next(op);
      io_uring_prep_rw(is_output(op) ? IORING_OP_WRITE : IORING_OP_READ, sqe, op.fd, next.data,
                       next.size, static_cast<std::uint64_t>(next.offset));
      // A first try that must not wait could write a part, and let another append in behind it.
      if (is_append(op)) sqe->flags |= IOSQE_ASYNC;
      return;
    }
    case IoCode::write_vectored: {
      const msghdr& next = gather_of(op).next();
      return io_uring_prep_writev(sqe, op.fd, next.msg_iov, static_cast<unsigned>(next.msg_iovlen),
                                  op.offset + op.done);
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
    case IoCode::receive: {
      const Transfer next(op);
      io_uring_prep_recv(sqe, op.fd, next.data, next.size, 0);
      if (op.approach == OperationCore::Approach::once_ready)
        sqe->ioprio = IORING_RECVSEND_POLL_FIRST;
      return;
    }
    case IoCode::send: {
      const Transfer next(op);
      return io_uring_prep_send(sqe, op.fd, next.data, next.size, MSG_NOSIGNAL);
    }
    case IoCode::send_vectored:
      return io_uring_prep_sendmsg(sqe, op.fd, &gather_of(op).next(), MSG_NOSIGNAL);
    default:
      std::abort();  // See `ring_can_do` and `ring_can_park`.
  }
}

void Ring::cancel(OperationCore& op) noexcept {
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

/// The kernel queues deferred work and then raises the flag, so the flag can come up just after
/// that work has run. It comes down only when there is work again, which a timeout of zero
/// provides.
void Ring::nudge() noexcept {
  static constinit __kernel_timespec at_once{};
  if (!std::exchange(nudging_, true)) io_uring_prep_timeout(entry(nudge_tag), &at_once, 0, 0);
}

bool Ring::has_news() const noexcept {
  return needs_entering() || io_uring_cq_ready(ring_.get()) != 0;
}

std::span<const Ring::Result> Ring::exchange() noexcept {
  if (needs_entering()) {
    const bool only_for_flag = io_uring_sq_ready(ring_.get()) == 0;
    check_entered(io_uring_submit_and_get_events(ring_.get()));
    if (only_for_flag && needs_entering() && io_uring_cq_ready(ring_.get()) == 0) nudge();
  }
  results_.clear();
  unsigned head = 0;
  unsigned seen = 0;
  io_uring_cqe* cqe = nullptr;
  io_uring_for_each_cqe(ring_.get(), head, cqe) {
    if (results_.size() == results_.capacity()) break;
    ++seen;
    switch (cqe->user_data) {
      case wake_event_tag:
        wake_event_armed_ = (cqe->flags & IORING_CQE_F_MORE) != 0;
        break;
      case cancel_tag:
        --cancels_owed_;
        break;
      case nudge_tag:
        nudging_ = false;
        break;
      case watch_tag:
        watching_ = false;
        results_.push_back({nullptr, cqe->res});
        break;
      default:
        results_.push_back({reinterpret_cast<OperationCore*>(cqe->user_data), cqe->res});
        if (is_on_socket(*results_.back().op)) --parked_;
    }
  }
  io_uring_cq_advance(ring_.get(), seen);
  return results_;
}

// A plain wait in the ring counts as iowait, and shows an idle machine as a busy one.
void Ring::sleep() noexcept {
  if (!has_no_iowait_) {
    std::uint64_t count = 0;
    system_call(SYS_read, wake_event_, &count, sizeof count);
  } else if (!std::exchange(wake_event_armed_, true)) {
    // Each write to the eventfd gives a completion, so its count need never be read.
    io_uring_prep_poll_multishot(entry(wake_event_tag), wake_event_, POLLIN);
  } else {
    check_entered(static_cast<int>(system_call(SYS_io_uring_enter, ring_->ring_fd, 0, 1,
                                               IORING_ENTER_GETEVENTS | enter_no_iowait, 0L, 0L)));
  }
}

}  // namespace bulkhead::detail
