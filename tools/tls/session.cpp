#include "tools/tls/session.hpp"

#include <algorithm>

#include "bulkhead/as_result.hpp"
#include "bulkhead/sleep.hpp"
#include "bulkhead/this_task.hpp"
#include "bulkhead/timeout.hpp"
#include "runtime/base/text.hpp"

namespace bulkhead::detail {
namespace {

using Step = TlsEngine::Step;

// The input's buffer begins small, for the sake of idle connections, and grows while it is filled.
constexpr std::size_t smallest_input = std::size_t{2} << 10;
// Several records to each call on the socket.
constexpr std::size_t largest_batch = std::size_t{128} << 10;

/// Throws the current exception again. Its count was of encrypted bytes, and becomes `done`.
[[noreturn]] void rethrow_after(std::size_t done) {
  try {
    throw;
  } catch (const TimedOut& stop) {
    throw TimedOut(stop.what(), done);
  } catch (const Cancelled& stop) {
    throw Cancelled(stop.what(), done);
  } catch (const TlsError& error) {
    throw TlsError(error.what(), done);
  } catch (const IoError& error) {
    std::string action = error.what();
    action.resize(std::min(action.size(), action.rfind(": ")));  // The reason is added again.
    throw IoError(error.code().value(), action, done);
  }
}

}  // namespace

void TlsSession::fail(const char* action) {
  throw TlsError(std::string(action) + ' ' + in_quotes(socket.peer_address().to_string()) + ": " +
                 engine.failure());
}

std::span<std::byte> TlsSession::room_for_input() {
  if (std::exchange(was_input_full_, false) && input_.size() < largest_batch) {
    input_ = std::vector<std::byte>(std::max(4 * input_.size(), smallest_input));
  }
  return input_;
}

void TlsSession::took_input(std::size_t bytes) noexcept {
  was_input_full_ = bytes == input_.size();
  engine.give_input(std::span(input_).first(bytes));
}

Task<> TlsSession::flush() {
  for (;;) {
    if (output_.empty()) engine.take_output(output_);
    if (output_.empty()) co_return;
    try {
      co_await socket.send_all(std::span(output_).subspan(output_sent_));
    } catch (const Stopped& stop) {
      output_sent_ += stop.bytes_done();
      throw;
    } catch (const IoError& error) {
      output_sent_ += error.bytes_done();
      throw;
    }
    output_.clear();
    output_sent_ = 0;
  }
}

/// For a step of the sending side that has met half of a message from the peer, such as a ticket.
Task<Step> TlsSession::retry_with_input(std::function<Step()> call) {
  for (;;) {
    // A receive that is under way brings the rest, but may then keep its turn for ever.
    const auto turn = receiving_.try_lock();
    const Step step = call();
    if (step.outcome != Step::needs_input) co_return step;
    if (turn) {
      took_input(co_await socket.receive(room_for_input()));
    } else {
      co_await sleep_for(std::chrono::milliseconds(1));
    }
  }
}

Task<> TlsSession::handshake() {
  for (;;) {
    const Step step = engine.handshake();
    if (step.outcome != Step::done && step.outcome != Step::needs_input) {
      // The alert tells the peer why, if it still listens.
      static_cast<void>(co_await as_result(with_timeout(std::chrono::seconds(1), flush())));
      fail("TLS handshake with");
    }
    co_await flush();
    if (step.outcome == Step::done) co_return;
    took_input(co_await socket.receive(room_for_input()));
  }
}

Task<std::size_t> TlsSession::receive(std::span<std::byte> buffer, std::size_t least) {
  std::size_t done = 0;
  try {
    const Mutex::Guard turn = co_await receiving_.lock();
    while (done < buffer.size()) {
      const Step step = engine.read(buffer.subspan(done));
      done += step.bytes;
      if (step.outcome == Step::done) continue;
      // A failure lasts, so the next call meets it.
      if (step.outcome == Step::ended || done >= least) break;
      if (step.outcome != Step::needs_input) fail("receive TLS from");
      if (step.has_output) {
        // The peer may wait for this reply. A send that is under way takes it along.
        if (const auto sending = sending_.try_lock()) {
          co_await flush();
          continue;
        }
      }
      took_input(co_await socket.receive(room_for_input()));
    }
  } catch (...) {
    rethrow_after(done);
  }
  co_return done;
}

Task<> TlsSession::send(std::span<const std::byte> bytes) {
  std::size_t done = 0;
  try {
    const Mutex::Guard turn = co_await sending_.lock();
    // What earlier stops have left goes first, so that it cannot pile up.
    if (!output_.empty()) co_await flush();
    while (done < bytes.size()) {
      this_task::throw_if_stopped();
      const auto part = bytes.subspan(done, std::min(bytes.size() - done, largest_batch));
      const auto write = [&] { return engine.write(part); };
      Step step = write();
      if (step.outcome == Step::needs_input) step = co_await retry_with_input(write);
      if (step.outcome != Step::done) fail("send TLS to");
      done += step.bytes;
      co_await flush();
    }
  } catch (...) {
    rethrow_after(done);
  }
}

Task<> TlsSession::shutdown() {
  const Mutex::Guard turn = co_await sending_.lock();
  const Step step = co_await retry_with_input([this] { return engine.shutdown(); });
  if (step.outcome != Step::done) fail("shut down TLS to");
  co_await flush();
  socket.shutdown();
}

Task<> TlsSession::drain() {
  const Mutex::Guard turn = co_await receiving_.lock();
  for (std::vector<std::byte> dropped(smallest_input);;) {
    const Step step = engine.read(dropped);
    // A peer may close without a notice of its own once it has read this side's.
    if (step.outcome == Step::ended || step.outcome == Step::truncated) co_return;
    if (step.outcome == Step::failed) fail("close TLS to");
    if (step.outcome == Step::needs_input) took_input(co_await socket.receive(room_for_input()));
  }
}

Task<> TlsSession::close() {
  if (!socket) co_return;
  bool is_notice_sent = false;
  try {
    co_await shutdown();
    is_notice_sent = true;
    co_await drain();
  } catch (const IoError& error) {
    socket.close();
    // That is how a peer ends that has closed without reading the notice.
    const bool is_gone = error.code().value() == ECONNRESET || error.code().value() == EPIPE;
    if (!is_gone || !(is_notice_sent || engine.has_peer_ended())) throw;
  }
  socket.close();
}

}  // namespace bulkhead::detail
