#include "bulkhead/detail/parallel/loop_part.hpp"

#include <memory>
#include <new>
#include <utility>

#include "bulkhead/detail/base/rough_ticks.hpp"
#include "runtime/probes/strand.hpp"

namespace bulkhead::detail {

static_assert(sizeof(Piece) == cache_line);

namespace {

/// Tells the `ForkTimer` whether chunks have enough items to hide a fork, however cheap they are.
void note_chunks(WorkQueues& queues, const Piece& rest) noexcept {
  queues.long_chunked = rest.loop->limits.most >= 64 ? &rest : nullptr;
}

/// A part's `rest` is stolen only during a slow chunk, of which its hint knows nothing. Any piece
/// may be older than the discovery of a set-up.
Grain::Hint hint_of(const Piece& piece) noexcept {
  const Grain::Hint late = piece.loop->late_hint.load(relaxed);
  return &piece == &piece.maker->rest || late.set_up > piece.hint.set_up ? late : piece.hint;
}

}  // namespace

Fork::Origin Piece::origin() noexcept {
  __builtin_prefetch(reinterpret_cast<const char*>(loop) + cache_line);  // The body's closure.
  return loop->origin();
}

bool Piece::run_stolen() noexcept {
  const InFloatMode mode(loop->float_mode());
  StolenPart* part = nullptr;
  try {
    this_thread.queues->forks.reserve();
    if (!loop->is_over()) part = loop->make_part(*this);
  } catch (...) {
    loop->fail();
  }
  return part != nullptr ? part->run() : LoopPart::end_piece(*this);
}

void LoopPart::split(WorkQueues& queues) noexcept {
  const GrainLimits& limits = rest.loop->limits;
  const std::uint64_t began = limits.is_fixed() ? 0 : rough_ticks();
  const unsigned offered_before = offered_;
  note_chunks(queues, rest);
  do {
    const std::size_t middle = rest.begin + grain.kept(rest.end - rest.begin, limits);
    try {
      auto far = std::make_unique<Piece>(*rest.loop, *this, middle, rest.end, rest.hint);
      far->farther = nearest_;
      if (grain.is_reluctant()) queues.forks.open_next(1);
      queues.forks.note_push();
      queues.offer<Fork>(queues.forks, *far);
      nearest_ = far.release();
      ++offered_;
    } catch (const std::bad_alloc&) {
      break;  // `rest` is on offer all the same.
    }
    rest.end = middle;
  } while (grain.should_split(rest.end - rest.begin) && queues.is_short_of_forks());
  if (!limits.is_fixed()) queues.invite_thieves();
  if (offered_ > offered_before + 1 && !grain.is_reluctant()) queues.call_more_thieves();
  if (limits.is_fixed()) return;
  grain.exclude(rough_ticks() - began);  // It may have woken a sleeper.
}

bool LoopPart::pop_nearest() noexcept {
  if (!this_thread.queues->forks.pop()) {
    offered_ = 0;
    return false;
  }
  --offered_;
  const std::unique_ptr<Piece> piece(std::exchange(nearest_, nearest_->farther));
  BULKHEAD_ASSERT(piece->begin == rest.end);
  rest.end = piece->end;
  return true;
}

void LoopPart::lose_rest(std::size_t items) noexcept {
  rest.farther = std::exchange(nearest_, &rest);
  LoopBase& loop = *rest.loop;
  if (loop.limits.is_fixed()) return;
  static_cast<void>(grain.is_due(items));
  grain.measure(rough_ticks(), 0, loop.limits, this_thread.queues->steal_ticks());
  const Grain::Hint hint = grain.hint();
  if (hint.set_up != 0 || loop.late_hint.load(relaxed).set_up == 0)
    loop.late_hint.store(hint, relaxed);
}

bool LoopPart::measure() noexcept {
  WorkQueues* queues = this_thread.queues;
  const std::uint64_t now = rough_ticks();
  grain.measure(now, rest.end - rest.begin, rest.loop->limits,
                queues != nullptr ? queues->steal_ticks() : 0);
  rest.hint = grain.hint();
  if (queues != nullptr) note_chunks(*queues, rest);
  if (queues != nullptr && !grain.is_reluctant()) queues->forks.reopen();
  return source_ != nullptr && queues->must_step_out(now);
}

void LoopPart::profile_chunk(std::size_t items) noexcept {
  if (own_strand == nullptr) return;
  const LoopBase& loop = *rest.loop;
  // `Grain` tries a chunk of twice the least size only to look for a set-up.
  const bool is_probe =
      loop.limits.kind == BodyKind::by_chunk && items == 2 * loop.limits.min_grain;
  const std::uint64_t began = rough_ticks();
  own_strand->end_chunk(loop.first_point(), loop.last_point(), is_probe);
  grain.exclude(rough_ticks() - began);
}

void LoopBase::end_in_profile() const noexcept {
  profile_point(AtPoint::wait_for, last_point());
  profile_point(AtPoint::forget, first_point());
}

/// True if they have all ended already. Otherwise the part may be gone on return.
bool LoopPart::count_in_thieves() noexcept {
  std::ptrdiff_t stolen = 0;
  prefetch(&pending_, 1);
  for (const Piece* piece = nearest_; piece != nullptr; piece = piece->farther) ++stolen;
  return stolen == 0 || is_last_out(pending_, -stolen);
}

/// Counts a stolen piece out of its maker, and completes each part that waited only for that. True
/// if the caller's part did.
bool LoopPart::end_piece(Piece& piece) noexcept {
  LoopPart* maker = piece.maker;
  while (is_last_out(maker->pending_)) {
    if (maker->source_ == nullptr) return true;
    maker = static_cast<StolenPart*>(maker)->complete().maker;
  }
  return false;
}

/// Adds the sums of the stolen pieces, in their order, and frees them.
void LoopPart::gather() noexcept {
  LoopBase& loop = *rest.loop;
  while (nearest_ != nullptr) {
    Piece* piece = std::exchange(nearest_, nearest_->farther);
    const std::unique_ptr<StolenPart> taker(piece->taker);
    if (piece != &rest) delete piece;
    try {
      if (taker && !loop.has_failed()) loop.merge(*this, *taker);
    } catch (...) {
      loop.fail();
    }
  }
}

void LoopPart::await_and_gather() noexcept {
  if (!count_in_thieves()) this_thread.queues->await_stolen(*rest.origin().latch);
  this_thread.queues->note_join();
  profile_point(AtPoint::wait_for, rest.loop->last_point());
  gather();
}

StolenPart::StolenPart(Piece& source) noexcept
    : LoopPart(*source.loop, source.begin, source.end,
               Grain(source.loop->limits, hint_of(source))) {
  rest.hint = hint_of(source);
  source_ = &source;
  const std::uint64_t now = rough_ticks();
  grain.begin(now);
  this_thread.queues->time_steal(now);
}

bool StolenPart::run_stolen() noexcept {
  const InFloatMode mode(rest.loop->float_mode());
  try {
    this_thread.queues->forks.reserve();
  } catch (const std::bad_alloc&) {
    rest.loop->fail();
  }
  grain.begin(rough_ticks());
  return run();
}

bool StolenPart::run() noexcept {
  profile_point(AtPoint::repeat, rest.loop->first_point());
  const LoopBase::End end = rest.loop->run(*this);
  this_thread.queues->forks.reopen();
  if (end == LoopBase::End::done) {
    return count_in_thieves() && end_piece(complete());
  }
  while (take_back()) {
  }
  this_thread.queues->describe(entry_, *this);
  set_aside(entry_);
  return false;
}

/// Once it and its thieves have ended. It leaves its sum with the piece that it gives.
Piece& StolenPart::complete() noexcept {
  gather();
  Piece& source = *source_;
  if (source.loop->has_sums) {
    source.taker = this;
  } else {
    delete this;
  }
  return source;
}

}  // namespace bulkhead::detail
