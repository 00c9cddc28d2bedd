#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bulkhead/detail/jobs/completion.hpp"
#include "bulkhead/detail/jobs/job_state.hpp"
#include "bulkhead/detail/time/timer.hpp"

namespace bulkhead::detail {

using Inputs = std::span<const Ref<Completion>>;

/// What decides a combination.
enum class Rule : unsigned char {
  all,      ///< The last success, or the first failure.
  any,      ///< The first to end.
  settled,  ///< The last to end; failures do not pass on.
};

/// A future made of others. It needs no pool thread: whoever completes an input moves it on.
///
/// Once decided, it stops the other inputs, and waits for those that are operations, since they may
/// hold their callers' buffers. Invariant: `holds_` counts the decider, and each such input that
/// had not ended when the decider met it. The last to let go publishes.
class Combination : public Completion, private Timer, private Runnable {
 public:
  void start(Rule rule, std::vector<Ref<Completion>> inputs, Duration limit);

  /// Decides it as stopped, unless it is decided. It stops no input, and ends after those that are
  /// operations or combinations, so the caller must give up on those too and cancel everything.
  void give_up(Status reason) noexcept;

  /// Keeps what `pass_stop_on` has found for it. Otherwise each level of a deep nest, as it ends,
  /// would walk all those below.
  void note_answer(bool is_waited_for) noexcept {
    answer_.store(is_waited_for ? Release::at_end : Release::at_stop, relaxed);
  }

  bool pass_stop_on(Status reason) noexcept final {
    const Release answer = answer_.load(relaxed);
    return answer == Release::undecided ? Completion::pass_stop_on(reason)
                                        : answer == Release::at_end;
  }
  Combination* as_combination() noexcept final { return this; }
  std::string_view origin() const noexcept final { return ready() ? origin_ : std::string_view(); }
  void stop(Status reason) noexcept final { stopped_as_.store(reason, relaxed); }
  Ref<Completion> input(std::size_t index) noexcept final;
  bool may_end_early() const noexcept final { return may_end_early_; }

 protected:
  Combination() noexcept : Runnable{} {}
  virtual void make_value(Inputs inputs, std::size_t decider) = 0;
  /// Called as each input ends, before that is counted.
  virtual void on_input_end() noexcept {}
  /// `ok`, or why it was stopped.
  Status stop_reason() const noexcept { return stopped_as_.load(relaxed); }

 private:
  struct Watch : Callback {
    Combination* owner = nullptr;
    /// Exchanged by the input's end and by the decider. The second of them drops the input's hold.
    std::atomic<bool> is_met{false};
  };

  void input_ended(std::size_t index) noexcept;
  bool claim() noexcept;
  void decide(std::size_t index) noexcept;
  void arm(Duration limit) noexcept;
  void expire(Status outcome) noexcept;
  void conclude(Status outcome, std::exception_ptr cause) noexcept;
  template <class Holds>
  void publish_after(Holds&& holds) noexcept;
  void let_go() noexcept;
  void leave() noexcept;

  Rule rule_ = Rule::all;
  bool timed_ = false;
  bool may_end_early_ = false;
  std::atomic<Release> answer_{Release::undecided};
  SpinLock lock_;  // Lets `input` run while the last input lets go of them.
  std::vector<Ref<Completion>> inputs_;
  std::vector<Watch> watches_;
  std::atomic<std::size_t> undecided_{0};
  std::atomic<std::size_t> users_{0};  // Of `inputs_`.
  std::atomic<std::size_t> holds_{1};
  std::atomic<Status> stopped_as_{Status::ok};  // Ordered by the ends of the inputs that it stops.
  std::string origin_;
};

template <class T, class Make>
class CombinationOf final : public Combination {
 public:
  explicit CombinationOf(Make make) : make_(std::move(make)) {}
  void* value() noexcept override { return &value_; }

 private:
  void make_value(Inputs inputs, std::size_t decider) override {
    value_.emplace(make_(inputs, decider));
  }

  Make make_;
  std::optional<Value<T>> value_;
};

template <class T, class Make>
Ref<Completion> combine(Rule rule, std::vector<Ref<Completion>> inputs, Make make,
                        Duration limit = Duration::never()) {
  auto combination = Ref<Combination>::adopt(new CombinationOf<T, Make>(std::move(make)));
  combination->start(rule, std::move(inputs), limit);
  return combination;
}

}  // namespace bulkhead::detail
