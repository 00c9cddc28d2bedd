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
std::exception_ptr most_telling(const MapErrors& errors, std::size_t oldest,
                                const std::exception_ptr& first) noexcept {
  if (bytes_before(errors.of_consume)) return errors.of_consume;
  const std::size_t window = errors.by_slot.size();
  for (std::size_t item = oldest; item < oldest + window; ++item) {
    const std::exception_ptr& error = errors.by_slot[item % window];
    if (bytes_before(error).value_or(0) > 0) return error;
  }
  return first;
}

}  // namespace

MapErrors::MapErrors(std::size_t window) { by_slot.resize(window); }

void throw_empty_window() {
  throw UsageError("the window of map_ordered is 0; it must be 1 or more");
}

void MapErrors::rethrow(const std::exception_ptr& error, const OrderedWindow& window) const {
  // An item's own timeout is a failure like any other.
  if (!this_thread.scope->is_own_stop(error)) std::rethrow_exception(error);
  const Status status = status_of(error);
  try {
    std::rethrow_exception(most_telling(*this, window.oldest_slot(), error));
  } catch (const Stopped& stop) {
    try {
      if (status == Status::timed_out) throw StoppedMap<TimedOut>(stop, window.unconsumed());
      throw StoppedMap<Cancelled>(stop, window.unconsumed());
    } catch (const std::bad_alloc&) {
      std::rethrow_exception(error);  // Better a stop without its count than a failure.
    }
  }
}

}  // namespace bulkhead::detail
