#pragma once

// How work tells a profile what it depends on. README.md in runtime/probes/ explains the method.

#include "bulkhead/detail/threads/thread_state.hpp"

namespace bulkhead::detail {

/// What a thread's path does at a *point*: any address at which paths part or meet.
enum class AtPoint : unsigned char {
  fork,      ///< The point becomes a copy of the path.
  arrive,    ///< The point becomes the longer of itself and the path.
  begin,     ///< The thread turns to other work, whose path is the point's. The point is used up.
  repeat,    ///< The same, but the point stays, for more work to begin from.
  wait_for,  ///< The path becomes the longer of itself and the point, which is used up.
  follow,    ///< The same, but the point stays, for others to wait for.
  forget,    ///< Nothing will come for the point.
};

void note_point(AtPoint what, const void* point) noexcept;

/// Costs one predictable branch while no profile is taken.
[[gnu::always_inline]] inline void profile_point(AtPoint what, const void* point) noexcept {
  if (own_strand != nullptr) [[unlikely]] {
    note_point(what, point);
  }
}

/// Arrives at a point as its block ends, however that comes.
class [[nodiscard]] ProfileArrival {
 public:
  explicit ProfileArrival(const void* point) noexcept : point_(point) {}
  ProfileArrival(const ProfileArrival&) = delete;
  ProfileArrival& operator=(const ProfileArrival&) = delete;
  ~ProfileArrival() { profile_point(AtPoint::arrive, point_); }

 private:
  const void* point_;
};

/// A point, which the thread waits for as its block ends.
class [[nodiscard]] ProfileWait {
 public:
  ProfileWait() = default;
  ProfileWait(const ProfileWait&) = delete;
  ProfileWait& operator=(const ProfileWait&) = delete;
  ~ProfileWait() { profile_point(AtPoint::wait_for, this); }
};

/// Leaves its lifetime out of a profile, in which the thread waits or runs other work. The thread
/// then goes on from this object, as a point.
class [[nodiscard]] ProfilePause {
 public:
  ProfilePause() noexcept {
    if (own_strand != nullptr) stop_clock();
  }
  ProfilePause(const ProfilePause&) = delete;
  ProfilePause& operator=(const ProfilePause&) = delete;
  ~ProfilePause() { profile_point(was_stopped_ ? AtPoint::forget : AtPoint::begin, this); }

 private:
  void stop_clock() noexcept;

  bool was_stopped_ = false;
};

}  // namespace bulkhead::detail
