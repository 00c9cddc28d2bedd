// Two tasks begin to listen to a scope that has no listeners yet, while a third thread stops it.

#include "bulkhead/detail/cancel/scope_link.hpp"
#include "tests/model/expect.hpp"

namespace model {
namespace {

using bulkhead::detail::seq_cst;

/// A fault in the part that the scenario supplies, to show that the search notices.
enum class Stopper : bool { waits_out_a_link, glances };

class Listening final : public Scenario {
 public:
  explicit Listening(Stopper stopper = Stopper::waits_out_a_link) : stopper_(stopper) {}

 private:
  void run(unsigned thread) override { thread == 0 ? stop() : listen(); }

  void stop() {
    is_stopped_.store(true, seq_cst);
    if (!(stopper_ == Stopper::glances ? link_.is_made() : link_.is_surely_made())) return;
    lock_.lock();
    told_ = listeners_.get();
    lock_.unlock();
  }

  void listen() {
    if (!link_.is_made() && link_.try_begin()) {
      listeners_.set(0);
      // An inner scope relies on this look alone, as it joins its parent.
      const bool links = !is_stopped_.load(seq_cst);
      if (links) add();
      Sync::weak_point();
      return link_.end(links);
    }
    lock_.lock();
    if (!is_stopped_.load(seq_cst)) add();
    lock_.unlock();
  }

  void add() {
    listeners_.set(listeners_.get() + 1);
    ++waiting_;
  }

  void finish() override { require(told_ == waiting_, "whoever waits is told of the stop"); }

  Stopper stopper_;
  bulkhead::detail::ScopeLink<Sync> link_;
  Sync::Atomic<bool> is_stopped_{false};
  Mutex lock_;
  Plain listeners_;
  int waiting_ = 0;
  int told_ = 0;
};

TEST_CASE("scope link: no listener misses a stop") { expect<Listening>(Finding::none, {}); }

TEST_CASE("scope link: a weakened ordering, or a stopper that does not wait, is caught") {
  expect<Listening>(Finding::data_race, {.weaken = {"::end(", Operation::store}});
  expect<Listening>(Finding::broken_rule, {}, Stopper::glances);
}

}  // namespace
}  // namespace model
