// What map_ordered throws.

#include "bulkhead/map_ordered.hpp"

#include <string>

namespace bulkhead::detail {
namespace {

template <class Error>
struct StoppedMap final : Error, Unconsumed {
  StoppedMap(const Stopped& stop, std::size_t count)
      : Error(stop.what() + ("; map_ordered took " + std::to_string(count)) +
                  (count == 1 ? " item" : " items") + " that it did not consume",
              stop.bytes_done()),
        Unconsumed(count) {}
};

/// Nothing if there is no error, or it is no stop.
std::optional<std::size_t> bytes_before(const std::exception_ptr& error) noexcept {
  try {
    if (error) std::rethrow_exception(error);
  } catch (const Stopped& stop) {
    return stop.bytes_done();
  } catch (...) {  // NOLINT(bugprone-empty-catch): `when_all` has reported it
  }
  return std::nullopt;
}

/// A stop ends every lane, and the `first` to notice is mostly one that only waited for its turn.
/// The caller learns more from `consume`, or else from the earliest item whose IO was cut short.
std::exception_ptr most_telling(const MapProgress& progress,
                                const std::exception_ptr& first) noexcept {
  if (bytes_before(progress.consume_error)) return progress.consume_error;
  const std::size_t window = progress.lane_errors.size();
  for (std::size_t item = progress.consumed; item < progress.consumed + window; ++item) {
    const std::exception_ptr& error = progress.lane_errors[item % window];
    if (bytes_before(error).value_or(0) > 0) return error;
  }
  return first;
}

}  // namespace

MapProgress::MapProgress(std::size_t window) { lane_errors.resize(window); }

void throw_empty_window() {
  throw UsageError("the window of map_ordered is 0; it must be 1 or more");
}

void MapProgress::rethrow(const std::exception_ptr& error) const {
  BULKHEAD_ASSERT(consumed <= taken);
  // An item's own timeout is a failure like any other.
  if (!this_thread.scope->is_own_stop(error)) std::rethrow_exception(error);
  const Status status = status_of(error);
  try {
    std::rethrow_exception(most_telling(*this, error));
  } catch (const Stopped& stop) {
    try {
      if (status == Status::timed_out) throw StoppedMap<TimedOut>(stop, taken - consumed);
      throw StoppedMap<Cancelled>(stop, taken - consumed);
    } catch (const std::bad_alloc&) {
      std::rethrow_exception(error);  // Better a stop without its count than a failure.
    }
  }
}

}  // namespace bulkhead::detail
