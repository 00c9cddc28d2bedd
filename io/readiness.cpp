#include "io/readiness.hpp"

#include <sys/epoll.h>

#include <cstdint>
#include <new>

#include "bulkhead/detail/base/assert.hpp"

namespace bulkhead::detail {
namespace {

constexpr std::array<std::uint32_t, 2> events_of{EPOLLIN, EPOLLOUT};

int control(int epoll, int action, int fd, std::uint32_t events) noexcept {
  epoll_event event{.events = events, .data = {.fd = fd}};
  return static_cast<int>(-system_call(SYS_epoll_ctl, epoll, action, fd, &event));
}

}  // namespace

DescriptorWatch::DescriptorWatch()
    : epoll_(required_fd(epoll_create1(EPOLL_CLOEXEC), "epoll_create for an IO thread")) {}

void DescriptorWatch::add_wake_event(int wake_event) {
  // Each write is an edge, so the count need never be read.
  if (const int error = control(fd(), EPOLL_CTL_ADD, wake_event, EPOLLIN | EPOLLET)) {
    throw std::system_error(error, std::generic_category(), "epoll_ctl for an IO thread");
  }
}

bool DescriptorWatch::can_watch(int descriptor) const noexcept {
  return control(fd(), EPOLL_CTL_DEL, descriptor, 0) != EPERM;
}

int DescriptorWatch::update(int fd, const Watched& watched, int action, bool stays) noexcept {
  std::uint32_t events = 0;
  for (const OperationCore* op = watched.waits.front(); op != nullptr;
       op = watched.waits.after(*op)) {
    events |= static_cast<std::uint32_t>(op->flags);
  }
  bool in_use = false;
  for (const bool output : {false, true}) {
    const auto& [waiters, turn_is_taken] = watched.directions[output];
    if (!waiters.empty() && !turn_is_taken) events |= events_of[output];
    in_use |= turn_is_taken || !waiters.empty();
  }
  if (events != 0) {
    // `action` is a guess, since nothing here remembers which sockets have stayed.
    const int error = control(epoll_.get(), action, fd, events | EPOLLONESHOT);
    if (error != ENOENT && error != EEXIST) return error;
    const int other = error == ENOENT ? EPOLL_CTL_ADD : EPOLL_CTL_MOD;
    return control(epoll_.get(), other, fd, events | EPOLLONESHOT);
  }
  if (!in_use) {
    if (!stays) control(epoll_.get(), EPOLL_CTL_DEL, fd, 0);
    watched_.erase(fd);
  }
  return 0;
}

int DescriptorWatch::add(OperationCore& op) noexcept {
  BULKHEAD_ASSERT(!op.has_turn);
  try {
    const auto [entry, is_new] = watched_.try_emplace(op.fd);
    entry->second.queue_for(op).push_back(op);
    const int action = is_new && !is_on_socket(op) ? EPOLL_CTL_ADD : EPOLL_CTL_MOD;
    const int error = update(op.fd, entry->second, action);
    if (error != 0) remove(op);
    return error;
  } catch (const std::bad_alloc&) {
    return ENOMEM;
  }
}

void DescriptorWatch::remove(OperationCore& op) noexcept {
  BULKHEAD_ASSERT(watched_.contains(op.fd));
  Watched& watched = watched_.find(op.fd)->second;
  const bool had_turn = std::exchange(op.has_turn, false);
  if (had_turn) {
    watched.directions[is_output(op)].turn_is_taken = false;
  } else {
    watched.queue_for(op).remove(op);
  }
  update(op.fd, watched, EPOLL_CTL_MOD, had_turn && is_on_socket(op));
}

OperationCore* DescriptorWatch::pass_turn(OperationCore& op) noexcept {
  BULKHEAD_ASSERT(op.has_turn);
  OperationCore* next = watched_.find(op.fd)->second.queue_for(op).pop_front();
  if (next != nullptr) std::swap(op.has_turn, next->has_turn);
  return next;
}

void DescriptorWatch::end_waits(IoQueue& waits, std::uint32_t events, IoQueue& ready) noexcept {
  // After an error or a hang-up no call blocks, and the next one says what happened.
  const int came = (events & (EPOLLERR | EPOLLHUP)) != 0 ? ~0 : static_cast<int>(events);
  for (OperationCore* next = waits.front(); next != nullptr;) {
    OperationCore& op = *std::exchange(next, waits.after(*next));
    if ((op.flags & came) == 0) continue;
    op.flags &= came;
    waits.remove(op);
    ready.push_back(op);
  }
}

void DescriptorWatch::collect(bool wait, IoQueue& ready) noexcept {
  std::array<epoll_event, 64> events;
  const int count = epoll_wait(fd(), events.data(), events.size(), wait ? -1 : 0);
  for (int i = 0; i < count; ++i) {
    const int fd = events[i].data.fd;
    const auto entry = watched_.find(fd);
    if (entry == watched_.end()) continue;  // As for the wake-up.
    for (const bool output : {false, true}) {
      auto& [waiters, turn_is_taken] = entry->second.directions[output];
      const bool is_ready = (events[i].events & (events_of[output] | EPOLLERR | EPOLLHUP)) != 0;
      if (!is_ready || turn_is_taken || waiters.empty()) continue;
      OperationCore& op = *waiters.pop_front();
      op.has_turn = turn_is_taken = true;
      ready.push_back(op);
    }
    end_waits(entry->second.waits, events[i].events, ready);
    update(fd, entry->second, EPOLL_CTL_MOD);
  }
}

}  // namespace bulkhead::detail
