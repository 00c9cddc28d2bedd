#pragma once

#include "bulkhead/detail/jobs/job.hpp"
#include "runtime/pools/bounded_count.hpp"

namespace bulkhead::detail {

/// A pool's `max_active`. A job takes a permit to begin, unless it inherits that of a job that
/// waits for it: otherwise waiters could hold every permit.
///
/// Invariant: a permit is free again when its last user has ended. Only a user can add another, so
/// a count of one stays at one. A holder that ends before its heirs leaves them one count of its
/// record, which the last of them drops.
class Permits {
 public:
  /// What the end of a job has done.
  enum class Released : unsigned char { nothing, own_permit, inherited_permit };

  /// Takes a permit for a job that may not be known yet. `grant` or `give_back` must follow.
  bool try_take() noexcept { return counter_.try_enter(); }
  /// True if a job may have been kept waiting for want of this permit.
  bool give_back() noexcept { return counter_.leave(); }

  // Only a job's owner may call these two. A job that needs no permit by then is left as it is.
  static void grant(Job& job) noexcept {
    BULKHEAD_ASSERT(is_wanted(job));
    job.permit = PermitKind::owned;
  }

  /// `waiter` must not end during the call. If it is null, the job needs no permit.
  static void inherit(Job& job, Job* waiter) noexcept {
    if (!is_wanted(job)) return;
    job.permit = waiter != nullptr ? PermitKind::inherited : PermitKind::exempt;
    if (waiter == nullptr) return;
    Job& holder = holder_of(*waiter);
    holder.permit_users.fetch_add(1, relaxed);
    job.permit_holder = &holder;
  }

  static bool is_wanted(const Job& job) noexcept { return job.permit == PermitKind::wanted; }

  /// The job that took the permit on which `job` runs.
  static Job& holder_of(Job& job) noexcept {
    return job.permit_holder != nullptr ? *job.permit_holder : job;
  }

  /// For a job that ends. If it was the last user of a permit, the caller must `give_back` that.
  static Released release(Job& job) noexcept {
    Job& holder = holder_of(job);
    const bool is_heir = &holder != &job;
    // The acquire pairs with the other users' subtractions.
    const bool is_alone = holder.permit_users.load(acquire) == 1;
    if (!is_heir && !is_alone) holder.retain();
    if (!is_alone && !is_last_out(holder.permit_users)) return Released::nothing;
    const Ref<Job> left_to_heirs = Ref<Job>::adopt(is_heir || !is_alone ? &holder : nullptr);
    if (holder.permit != PermitKind::owned) return Released::nothing;
    return is_heir ? Released::inherited_permit : Released::own_permit;
  }

  /// May be too high for a moment, by permits that are about to be given back unused.
  std::int64_t taken() const noexcept { return counter_.inside(); }
  /// May be true in error, until the next `try_take`.
  bool is_any_free() const noexcept { return counter_.may_have_room(); }
  std::int64_t limit() const noexcept { return counter_.limit(); }
  /// Those that are taken stay so, even if they are now too many.
  void set_limit(std::size_t limit) noexcept { counter_.set_limit(limit); }

 private:
  BoundedCount counter_;
};

}  // namespace bulkhead::detail
