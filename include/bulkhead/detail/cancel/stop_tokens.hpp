#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <utility>

#include "bulkhead/detail/base/sync.hpp"

// The library shares the state of a std::stop_token with its user. ThreadSanitizer must see all of
// the accesses to that state or it reports races, and it cannot see into a library built without
// it. So the library makes them through these interfaces, and an instrumented program supplies the
// code behind them.

namespace bulkhead::detail {

/// A user's token.
class TokenWatch {
 public:
  virtual ~TokenWatch() = default;

  /// Has `on_stop(argument)` called when a stop is requested, or at once if one has been.
  virtual void arm(void (*on_stop)(void*) noexcept, void* argument) noexcept = 0;
  /// After this, `on_stop` is not running on another thread and will not be called.
  virtual void disarm() noexcept = 0;
};

/// The source of tokens for a user.
class TokenIssuer {
 public:
  virtual ~TokenIssuer() = default;

  virtual std::stop_token token() noexcept = 0;
  virtual void request_stop() noexcept = 0;
};

/// Makes the two.
struct StopTokens {
  std::unique_ptr<TokenWatch> (*watch)(const std::stop_token& token);
  std::unique_ptr<TokenIssuer> (*issuer)();
};

extern constinit std::atomic<const StopTokens*> stop_tokens;

/// `Instrumented` keeps the linker from taking one version for the other.
template <bool Instrumented>
struct StandardStopTokens {
  class Watch final : public TokenWatch {
   public:
    explicit Watch(std::stop_token token) noexcept : token_(std::move(token)) {}

    void arm(void (*on_stop)(void*) noexcept, void* argument) noexcept override {
      callback_.emplace(token_, Call{on_stop, argument});
    }
    void disarm() noexcept override { callback_.reset(); }

   private:
    struct Call {
      void operator()() const noexcept { function(argument); }
      void (*function)(void*) noexcept;
      void* argument;
    };

    std::stop_token token_;
    std::optional<std::stop_callback<Call>> callback_;
  };

  class Issuer final : public TokenIssuer {
   public:
    std::stop_token token() noexcept override { return source_.get_token(); }
    void request_stop() noexcept override { source_.request_stop(); }

   private:
    std::stop_source source_;
  };

  static std::unique_ptr<TokenWatch> watch(const std::stop_token& token) {
    return std::make_unique<Watch>(token);
  }
  static std::unique_ptr<TokenIssuer> issuer() { return std::make_unique<Issuer>(); }

  static constexpr StopTokens makers{&watch, &issuer};
};

#ifdef BULKHEAD_TSAN
inline const StopTokens* const uninstrumented_stop_tokens =
    stop_tokens.exchange(&StandardStopTokens<true>::makers, relaxed);
#endif

}  // namespace bulkhead::detail
