#pragma once

#include <asio/any_io_executor.hpp>
#include <asio/cancellation_signal.hpp>
#include <asio/error.hpp>
#include <asio/post.hpp>
#include <asio/strand.hpp>
#include <atomic>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <system_error>
#include <tuple>
#include <utility>

#include "bulkhead/detail/cancel/signal.hpp"
#include "bulkhead/task.hpp"
#include "bulkhead/this_task.hpp"

namespace bulkhead::detail {

/// None, the one, or a tuple.
template <class... Values>
auto as_one_value(Values&... values) {
  if constexpr (sizeof...(Values) == 1) {
    return (std::move(values), ...);
  } else if constexpr (sizeof...(Values) > 1) {
    return std::tuple<Values...>(std::move(values)...);
  }
}

/// Splits what an Asio handler gets into an error, if that comes first, and values.
template <class... Values>
struct AsioArguments {
  static std::exception_ptr error_in(const Values&... /*values*/) noexcept { return {}; }
  static auto value_of(Values&... values) { return as_one_value(values...); }
};

template <class Error, class... Values>
  requires std::same_as<Error, std::error_code> || std::same_as<Error, std::exception_ptr>
struct AsioArguments<Error, Values...> {
  static std::exception_ptr error_in(const Error& error, const Values&... /*values*/) {
    if constexpr (std::same_as<Error, std::error_code>) {
      return error ? std::make_exception_ptr(std::system_error(error)) : nullptr;
    } else {
      return error;
    }
  }

  static auto value_of(Error& /*error*/, Values&... values) { return as_one_value(values...); }
};

/// One Asio operation that a task awaits. Its start, its handlers and its cancellation all run in
/// one strand, so a context may have any number of threads.
template <class... Arguments>
class AsioCall {
  using Split = AsioArguments<Arguments...>;
  using Strand = ::asio::strand<::asio::any_io_executor>;

 public:
  using Value = decltype(Split::value_of(std::declval<Arguments&>()...));

  /// `start` takes the handler, whose executor is the strand.
  template <class Start>
  static Task<Value> run(::asio::any_io_executor executor, Start start) {
    this_task::throw_if_stopped();
    const std::stop_token stop = this_task::stop_token();
    const auto call = std::make_shared<AsioCall>(std::exchange(executor, {}));
    ::asio::post(
        Strand(*call->strand_), [start = std::move(start), handler = Handler(call)]() mutable {
          const std::shared_ptr<AsioCall> kept = handler.call;
          if (!kept->begin()) return;
          const Handler until_started(kept);  // An exception from the start is then in time.
          try {
            start(Handler(std::move(handler)));
          } catch (...) {
            kept->failure_ = std::current_exception();
          }
        });
    {
      const std::stop_callback on_stop(stop, [&call] { cancel(call); });
      auto ended = call->has_ended_.wait("an Asio operation");
      ended.ignore_stop();
      co_await ended;
    }
    co_return call->take_outcome();
  }

  explicit AsioCall(::asio::any_io_executor executor) : strand_(std::move(executor)) {}

 private:
  /// The call ends when the last of these has been invoked or destroyed.
  struct Handler {
    using executor_type = Strand;
    using cancellation_slot_type = ::asio::cancellation_slot;

    explicit Handler(std::shared_ptr<AsioCall> of) : call(std::move(of)), strand(*call->strand_) {
      ++call->handlers_;
    }
    Handler(Handler&&) noexcept = default;
    ~Handler() {
      if (call) call->drop_handler();
    }

    Strand get_executor() const noexcept { return strand; }
    ::asio::cancellation_slot get_cancellation_slot() const noexcept {
      return call->signal_.slot();
    }

    template <class... From>
    void operator()(From&&... arguments) {
      call->arguments_.emplace(std::forward<From>(arguments)...);
      std::exchange(call, nullptr)->drop_handler();
    }

    std::shared_ptr<AsioCall> call;
    Strand strand;
  };

  bool begin() {
    const std::lock_guard locked(lock_);
    return has_begun_ = !is_withdrawn_;
  }

  static void cancel(const std::shared_ptr<AsioCall>& call) {
    const std::lock_guard locked(call->lock_);
    if (!call->strand_) return;
    if (!call->has_begun_) {
      // It needs no answer from the context, which may not be running.
      call->is_withdrawn_ = true;
      return call->has_ended_.raise();
    }
    ::asio::post(*call->strand_, [call] {
      if (call->strand_) call->signal_.emit(::asio::cancellation_type::terminal);
    });
  }

  /// The last lets go of all that is Asio's, whose context may be destroyed next.
  void drop_handler() noexcept {
    if (--handlers_ != 0) return;
    {
      const std::lock_guard locked(lock_);
      strand_.reset();
      if (is_withdrawn_) return;
    }
    signal_.slot().clear();
    has_ended_.raise();
  }

  Value take_outcome() {
    if (is_withdrawn_) this_task::throw_if_stopped();
    if (failure_) std::rethrow_exception(failure_);
    if (!arguments_) throw Cancelled("an Asio operation was destroyed before its end");
    if (const std::exception_ptr error = std::apply(&Split::error_in, *arguments_)) {
      try {
        std::rethrow_exception(error);
      } catch (const std::system_error& failure) {
        if (failure.code() != ::asio::error::operation_aborted || !this_task::stop_requested())
          throw;
      }
      std::size_t done = 0;
      if constexpr (std::is_same_v<Value, std::size_t>)
        done = std::apply(&Split::value_of, *arguments_);
      if (this_thread.scope->stop_reason() == Status::timed_out) {
        throw TimedOut("an Asio operation timed out", done);
      }
      throw Cancelled("an Asio operation was cancelled", done);
    }
    return std::apply(&Split::value_of, *arguments_);
  }

  std::mutex lock_;
  std::optional<Strand> strand_;  // Until the end. It is reset in the strand, and under the lock.
  bool has_begun_ = false;        // Under the lock, one of these two is set at most.
  bool is_withdrawn_ = false;
  ::asio::cancellation_signal signal_;
  std::atomic<int> handlers_{0};
  std::optional<std::tuple<Arguments...>> arguments_;
  std::exception_ptr failure_;
  Signal has_ended_;
};

}  // namespace bulkhead::detail
