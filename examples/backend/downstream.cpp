#include "downstream.hpp"

namespace backend {
namespace {

/// Both ends are this program, so a question and its `Candidates` travel as they lie in memory.
struct Question {
  User user = 0;
  std::array<char, longest_trace_id> trace{};
};

template <class T>
std::span<std::byte> bytes_of(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

bh::Task<> answer_questions(bh::Socket socket, const Faults& faults, Log& log) {
  try {
    for (Question question;;) {
      const std::size_t got = co_await socket.receive_all(bytes_of(question));
      if (got < sizeof question) co_return;
      const std::string_view padded(question.trace.data(), question.trace.size());
      const auto traced = trace_id.set(std::string(padded.substr(0, padded.find('\0'))));
      log.detail("the downstream was asked");
      // It never answers, and the next receive sees the caller give up.
      if (faults.mode(downstream_lane) == Faults::Mode::hang) continue;
      co_await faults.suspend(downstream_lane);
      Candidates answer = invent_candidates(question.user, downstream_lane);
      co_await socket.send_all(bytes_of(answer));
    }
  } catch (const std::runtime_error& error) {
    log.detail(std::string("the downstream closed a connection: ") + error.what());
  }
}

}  // namespace

bh::Task<> serve_downstream(bh::Listener listener, bh::CpuPool& cpu, const Faults& faults,
                            Log& log) {
  for (;;) {
    bh::Socket socket = co_await listener.accept();
    // If the pool is full the connection is closed, which the caller sees.
    static_cast<void>(cpu.post(answer_questions(std::move(socket), faults, log),
                               {.name = "downstream connection", .daemon = true}));
  }
}

bh::Task<Candidates> DownstreamClient::fetch(User user) {
  // A kept connection may have been closed at the other end, so the second attempt makes a new one.
  return bh::retry({.attempts = 2, .first_delay = 2ms}, [this, user, is_first = true]() mutable {
    return ask(user, std::exchange(is_first, false));
  });
}

bh::Socket DownstreamClient::take_spare() {
  const std::lock_guard locked(lock_);
  if (spare_.empty()) return {};
  bh::Socket socket = std::move(spare_.back());
  spare_.pop_back();
  return socket;
}

/// A call that is stopped drops its connection, on which a late answer would meet the next caller.
bh::Task<Candidates> DownstreamClient::ask(User user, bool may_reuse) {
  bh::Socket socket = take_spare();
  if (!socket || !may_reuse) socket = co_await io_.connect(address_);

  Question question{user};
  if (const std::string* id = trace_id.get()) id->copy(question.trace.data(), longest_trace_id);
  co_await socket.send_all(bytes_of(question));
  Candidates answer;
  const std::size_t got = co_await socket.receive_all(bytes_of(answer));
  if (got < sizeof answer) throw std::runtime_error("the downstream closed the connection");

  const std::lock_guard locked(lock_);
  spare_.push_back(std::move(socket));
  co_return answer;
}

}  // namespace backend
