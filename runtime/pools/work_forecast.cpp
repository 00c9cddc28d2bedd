#include "runtime/pools/work_forecast.hpp"

#include <algorithm>

namespace bulkhead::detail {
namespace {

using std::chrono::nanoseconds;

/// A request waits among resumptions several times on its way to the client.
nanoseconds tolerable_wait(const TimedJob& job) noexcept { return job.limit() / 16; }

bool has_backlog(const Pace& pace, const TimedJob& job) noexcept {
  return pace.resumption_wait > tolerable_wait(job);
}

/// How long an overload is taken to last, after the latest sign of it.
nanoseconds aftermath(const TimedJob& job) noexcept {
  return 4 * std::min<nanoseconds>(job.limit(), std::chrono::minutes(1));
}

/// Not all of a pool's work is booked: first turns, jobs without a deadline, jobs of other limits.
/// That shows in the wait of resumptions, so a long wait makes a booking dearer.
nanoseconds with_surcharge(nanoseconds cost, const TimedJob& job, const Pace& pace) noexcept {
  const std::chrono::duration<double, std::nano> wait = pace.resumption_wait;
  const double factor = std::clamp(wait / (tolerable_wait(job) + nanoseconds(1)), 1.0, 4.0);
  return std::chrono::duration_cast<nanoseconds>(cost * factor);
}

/// A higher priority may book further, and so is the last to be turned away.
nanoseconds most_booked(const TimedJob& job) noexcept {
  if (job.left > TimedJob::most_from_late_jobs) return job.left;
  return tolerable_wait(job) / 2 * (priority_count - job.priority);
}

/// Moves `until` on by `cost`, unless it lies more than `most` ahead.
bool try_extend(std::atomic<nanoseconds>& until, nanoseconds now, nanoseconds cost,
                nanoseconds most) noexcept {
  for (nanoseconds seen = until.load(relaxed); seen - now <= most;) {
    if (until.compare_exchange_weak(seen, std::max(seen, now) + cost, relaxed)) return true;
  }
  return false;
}

}  // namespace

std::size_t WorkForecast::index_of(const TimedJob& job) const noexcept {
  constexpr std::size_t ways = 4;
  const std::size_t home = job.class_hash() >> (64 - index_bits);
  for (std::size_t way = 0; way < ways; ++way) {
    const std::uint64_t owner = records_[home ^ way].class_hash.load(relaxed);
    if (owner == job.class_hash() || owner == 0) return home ^ way;
  }
  return home;
}

bool WorkForecast::is_worth_booking(const TimedJob& job, const Pace& pace,
                                    Nanoseconds now) const noexcept {
  const Record& record = records_[index_of(job)];
  return record.class_hash.load(relaxed) != job.class_hash() || !record.is_known.load(relaxed) ||
         record.usual.load(relaxed) > job.limit() / 1024 || has_backlog(pace, job) ||
         now < bookings_[job.scale()].overloaded_until.load(relaxed);
}

TurnTime* WorkForecast::try_book(const TimedJob& job, const Pace& pace, Nanoseconds now) noexcept {
  BULKHEAD_ASSERT(job.limit().count() > 0 && job.priority < priority_count);
  Record& record = records_[index_of(job)];
  if (record.class_hash.load(relaxed) != job.class_hash()) {
    record.class_hash.store(job.class_hash(), relaxed);
    record.is_known.store(false, relaxed);
    record.usual.store({}, relaxed);
  }
  auto& [overloaded_until, taken_until, offered_until] = bookings_[job.scale()];
  const bool is_overloaded = now < overloaded_until.load(relaxed);
  if (!is_overloaded && !has_backlog(pace, job)) return &record;

  // A new class must not flood a pool that is overloaded already.
  const bool is_guess = is_overloaded && !record.is_known.load(relaxed);
  const Nanoseconds usual = is_guess ? tolerable_wait(job) / 4 : record.usual.load(relaxed);
  const Nanoseconds cost = usual / std::max<std::int64_t>(pace.threads, 1);
  if (cost.count() == 0) return &record;
  if (!try_extend(offered_until, now, cost, job.limit())) {
    overloaded_until.store(now + aftermath(job), relaxed);
  } else if (!is_overloaded) {
    return &record;
  }
  const bool fits = try_extend(taken_until, now, with_surcharge(cost, job, pace), most_booked(job));
  return fits ? &record : nullptr;
}

void WorkForecast::note_end(const TimedJob& job, TurnTime& sum, Nanoseconds run, const Pace& pace,
                            Nanoseconds now) noexcept {
  auto& record = static_cast<Record&>(sum);
  const bool is_answer_late = run + 2 * pace.resumption_wait > job.left;
  if (is_answer_late && has_backlog(pace, job)) record.late.fetch_add(1, relaxed);
  if ((record.ended.fetch_add(1, relaxed) + 1) % Record::window != 0) return;

  const Nanoseconds mean(record.nanoseconds.exchange(0, relaxed) / Record::window);
  const bool were_late = record.late.exchange(0, relaxed) >= Record::window / 2;
  if (were_late) bookings_[job.scale()].overloaded_until.store(now + aftermath(job), relaxed);
  // One mean says little: it holds turns of jobs that have yet to end, and perhaps one that hung.
  const Nanoseconds usual = record.usual.load(relaxed);
  Nanoseconds next = usual + (std::min(mean, 2 * usual + tolerable_wait(job)) - usual) / 4;
  if (!record.is_known.load(relaxed)) next = mean;
  if (were_late) next = std::max(next, usual);  // They were cut short.
  record.usual.store(std::min(next, job.limit()), relaxed);
  record.is_known.store(true, relaxed);
}

}  // namespace bulkhead::detail
