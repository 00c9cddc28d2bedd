#pragma once

// A bridge to standalone Asio 1.19 or later, so that each side can await the other.

#include <asio/associated_cancellation_slot.hpp>
#include <asio/associated_executor.hpp>
#include <asio/async_result.hpp>
#include <asio/executor_work_guard.hpp>
#include <asio/post.hpp>
#include <exception>
#include <optional>
#include <type_traits>
#include <utility>

#include "bulkhead/detail/io/asio_call.hpp"
#include "bulkhead/future.hpp"

namespace bulkhead::detail {

/// What an Asio handler gets for a `Future<T>`. Beside an error there must still be a value.
template <class T>
struct AsioOutcome {
  using Value = std::conditional_t<std::is_default_constructible_v<T>, T, std::optional<T>>;
  using Signature = void(std::exception_ptr, Value);

  static void give(auto handler, Result<T>& result) {
    if (!result) return std::move(handler)(result.error(), Value());
    std::move(handler)(std::exception_ptr(), Value(std::move(result).value()));
  }
};

template <>
struct AsioOutcome<void> {
  using Signature = void(std::exception_ptr);

  static void give(auto handler, Result<void>& result) { std::move(handler)(result.error()); }
};

template <class T, class Handler>
void complete_when_ready(Handler handler, Future<T> future) {
  auto slot = ::asio::get_associated_cancellation_slot(handler);
  if (slot.is_connected()) {
    slot.assign(
        [work = Ref<Completion>::share(&Access::state(future))](::asio::cancellation_type type) {
          // The other types promise that the work has had no effect, or a known one.
          if (!!(type & ::asio::cancellation_type::terminal)) work->cancel();
        });
  }
  auto guard = ::asio::make_work_guard(::asio::get_associated_executor(handler));
  future.on_ready(
      [handler = std::move(handler), guard = std::move(guard), slot](Result<T> result) mutable {
        const auto executor = guard.get_executor();
        ::asio::post(executor, [handler = std::move(handler), guard = std::move(guard), slot,
                                result = std::move(result)]() mutable {
          slot.clear();
          guard.reset();
          AsioOutcome<T>::give(std::move(handler), result);
        });
      });
}

}  // namespace bulkhead::detail

namespace bulkhead::asio {

/// An Asio operation that ends with `future`, as `(std::exception_ptr, T)`, on the handler's own
/// executor, whose context must outlive it; give a plain callback one with `bind_executor`. A `T`
/// without a default constructor comes as an `optional`. A terminal cancellation cancels the
/// future, and the operation ends when that does. Throws `UsageError` unless the future is `valid`.
template <class T, class Token>
auto async_wait(Future<T> future, Token&& token) {
  detail::Access::state(future);
  return ::asio::async_initiate<Token, typename detail::AsioOutcome<T>::Signature>(
      [](auto handler, Future<T> awaited) {
        detail::complete_when_ready(std::move(handler), std::move(awaited));
      },
      token, std::move(future));
}

/// The type of `use_task`.
struct UseTask {
  /// For an operation that does not name an executor of its own.
  UseTask operator()(::asio::any_io_executor on) const { return {std::move(on)}; }

  std::optional<::asio::any_io_executor> executor{};
};

/// A completion token that makes any Asio operation a `Task`. That starts the operation on its
/// object's executor, and gives its values: none, one, or a tuple. It throws a leading `error_code`
/// as a `std::system_error`, and a leading `exception_ptr` as it is.
///
/// A stop cancels the operation, if Asio can, and waits for its end, which keeps a result that came
/// anyway. So the executor's context must be running; if that is destroyed instead, the task throws
/// `Cancelled`.
inline const UseTask use_task{};

}  // namespace bulkhead::asio

template <class... Values>
class asio::async_result<bulkhead::asio::UseTask, void(Values...)> {
  using Call = bulkhead::detail::AsioCall<std::decay_t<Values>...>;

 public:
  using return_type = bulkhead::Task<typename Call::Value>;

  template <class Initiation, class... Arguments>
  static return_type initiate(Initiation initiation, const bulkhead::asio::UseTask& token,
                              Arguments... arguments) {
    std::optional<any_io_executor> executor = token.executor;
    if constexpr (requires { any_io_executor(initiation.get_executor()); }) {
      if (!executor) executor.emplace(initiation.get_executor());
    }
    if (!executor) {
      throw bulkhead::UsageError("this Asio operation names no executor: write use_task(executor)");
    }
    return bulkhead::detail::as_operation(Call::run(
        std::move(*executor), [initiation = std::move(initiation),
                               ... arguments = std::move(arguments)](auto handler) mutable {
          // co_spawn is cancelled safely only from the strand that its coroutine runs in.
          if constexpr (requires {
                          {
                            Initiation(handler.strand).get_executor()
                          } -> std::same_as<any_io_executor>;
                        }) {
            Initiation in_strand(handler.strand);
            std::move(in_strand)(std::move(handler), std::move(arguments)...);
          } else {
            std::move(initiation)(std::move(handler), std::move(arguments)...);
          }
        }));
  }
};
