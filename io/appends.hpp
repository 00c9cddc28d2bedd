#pragma once

#include "io/file_core.hpp"

// The kernel keeps the bytes of one appending call together, but takes a little under 2 GiB in one.
// A larger record needs more calls, and keeps the process's other appends out meanwhile.

namespace bulkhead::detail {

/// Whether it is a `File::write` whose bytes must stay together at the file's end.
inline bool is_append(const OperationCore& op) noexcept {
  return op.code == IoCode::write && file_of(op).appends;
}

/// Call it before the first append, on a thread that may block.
void prepare_appends() noexcept;

/// Counts in an append of one call. False while a large record keeps the others out.
bool try_begin_append() noexcept;
void end_append() noexcept;

/// Writes all that is left to a file opened with O_APPEND, for as long as that takes. Gives the
/// result of its last call, and counts the earlier ones in `done`.
long append(OperationCore& op) noexcept;

}  // namespace bulkhead::detail
