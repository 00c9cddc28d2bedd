#include "tests/model/checker.hpp"

#include <array>
#include <relacy/relacy.hpp>
#include <sstream>
#include <utility>

#undef new
#undef delete
#undef memory_order_relaxed
#undef memory_order_consume
#undef memory_order_acquire
#undef memory_order_release
#undef memory_order_acq_rel
#undef memory_order_seq_cst

// Relacy replaces the allocation functions, but inline and without the sized forms. The whole
// program has to agree on them.
// NOLINTBEGIN(misc-new-delete-overloads)
void operator delete(void* block, std::size_t /*size*/) noexcept { operator delete(block); }
void operator delete[](void* block, std::size_t /*size*/) noexcept { operator delete[](block); }
// NOLINTEND(misc-new-delete-overloads)

namespace model {

/// It outlives its cell until the end of the execution, so that a late use is a finding and no
/// crash.
struct Cell::State {
  /// Call after an operation, in which other threads may have run.
  void require_alive(Site site) const {
    if (is_alive) return;
    rl::ctx().fail_test("use after free", rl::test_result_access_to_freed_memory,
                        {site.function_name(), site.file_name(), site.line()});
  }

  rl::atomic<std::uint64_t> atomic;
  bool is_alive = true;
  State* made_before = nullptr;
};

namespace {

[[gnu::used]] const std::array<void* (*)(std::size_t), 2> emit_new{operator new, operator new[] };
[[gnu::used]] const std::array<void (*)(void*), 2> emit_delete{operator delete, operator delete[] };

constexpr unsigned longest_stall = 60;

const std::function<std::unique_ptr<Scenario>()>* make_scenario;
Setup current;
std::array<const void*, Scenario::threads> waiting_on;

/// Owns the states of one execution's cells.
struct CellStates {
  CellStates() { newest = nullptr; }  // An execution that failed has left its own behind.
  ~CellStates() {
    while (newest != nullptr) delete std::exchange(newest, newest->made_before);
  }

  static inline Cell::State* newest = nullptr;
};

struct Suite : rl::test_suite<Suite, Scenario::threads> {
  void before() { waiting_on = {}; }
  void thread(unsigned index) { scenario->run(index); }
  void after() { scenario->finish(); }

  CellStates states;
  std::unique_ptr<Scenario> scenario = (*make_scenario)();
};

rl::debug_info at(Site site = Site::current()) {
  return {site.function_name(), site.file_name(), site.line()};
}

bool is_weakened(Operation operation, Site site) {
  const auto& [in, weakened] = current.weaken;
  return !in.empty() && operation == weakened &&
         std::string_view(site.function_name()).find(in) != std::string_view::npos;
}

rl::memory_order in_force(std::memory_order order, Operation operation, Site site) {
  if (is_weakened(operation, site)) return rl::mo_relaxed;
  switch (order) {
    case std::memory_order::relaxed:
      return rl::mo_relaxed;
    case std::memory_order::consume:
    case std::memory_order::acquire:
      return rl::mo_acquire;
    case std::memory_order::release:
      return rl::mo_release;
    case std::memory_order::acq_rel:
      return rl::mo_acq_rel;
    default:
      return rl::mo_seq_cst;
  }
}

Finding finding_of(rl::test_result_e result) {
  switch (result) {
    case rl::test_result_success:
      return Finding::none;
    case rl::test_result_user_assert_failed:
      return Finding::broken_rule;
    case rl::test_result_data_race:
    case rl::test_result_unitialized_access:  // Of an atomic whose construction was not yet seen.
      return Finding::data_race;
    case rl::test_result_deadlock:
      return Finding::deadlock;
    case rl::test_result_access_to_freed_memory:
      return Finding::use_after_free;
    default:
      return Finding::other;
  }
}

/// Collects Relacy's output. It grows through malloc, since `new` belongs to the simulation.
using Output = rl::ostringstream;

}  // namespace

Verdict explore(const std::function<std::unique_ptr<Scenario>()>& make, const Setup& setup) {
  make_scenario = &make;
  current = setup;
  Output history;
  Output progress;
  rl::test_params params;
  params.search_type = setup.search == Search::random ? rl::sched_random : rl::sched_full;
  params.iteration_count = setup.executions;
  params.execution_depth_limit = 20'000;
  params.output_stream = &history;
  params.progress_stream = &progress;
  rl::simulate<Suite>(params);
  return {finding_of(params.test_result), history.str().c_str()};
}

void require(bool holds, const char* rule, Site site) {
  if (!holds) rl::ctx().fail_test(rule, rl::test_result_user_assert_failed, at(site));
}

unsigned choose(unsigned count) { return rl::rand(count); }

Cell::Cell(std::uint64_t value) : state_(new State) {
  state_->made_before = std::exchange(CellStates::newest, state_);
  state_->atomic.store(value, rl::mo_relaxed, at());
}
Cell::~Cell() { state_->is_alive = false; }

std::uint64_t Cell::load(std::memory_order order, Site site) const {
  State& state = *state_;
  const std::uint64_t seen = state.atomic.load(in_force(order, Operation::load, site), at(site));
  state.require_alive(site);
  return seen;
}

void Cell::store(std::uint64_t value, std::memory_order order, Site site) {
  State& state = *state_;
  state.atomic.store(value, in_force(order, Operation::store, site), at(site));
  state.require_alive(site);
}

std::uint64_t Cell::exchange(std::uint64_t value, std::memory_order order, Site site) {
  State& state = *state_;
  const std::uint64_t seen =
      state.atomic.exchange(value, in_force(order, Operation::update, site), at(site));
  state.require_alive(site);
  return seen;
}

std::uint64_t Cell::add(std::uint64_t value, std::memory_order order, Site site) {
  State& state = *state_;
  const std::uint64_t seen =
      state.atomic.fetch_add(value, in_force(order, Operation::update, site), at(site));
  state.require_alive(site);
  return seen;
}

bool Cell::replace(std::uint64_t& expected, std::uint64_t value, bool weak,
                   std::memory_order success, std::memory_order failure, Site site) {
  const rl::memory_order won = in_force(success, Operation::update, site);
  const rl::memory_order lost = in_force(failure, Operation::update, site);
  State& state = *state_;
  auto& atomic = state.atomic;
  const bool replaced =
      weak ? atomic.compare_exchange_weak(expected, value, won, at(site), lost, at(site))
           : atomic.compare_exchange_strong(expected, value, won, at(site), lost, at(site));
  state.require_alive(site);
  return replaced;
}

std::uint64_t Cell::latest() const { return state_->atomic.debug_value(); }

struct Plain::State {
  rl::var<int> variable;
};

Plain::Plain(int value) : state_(std::make_unique<State>()) { set(value); }
Plain::~Plain() = default;
int Plain::get(Site site) const { return state_->variable(at(site)).load(); }
void Plain::set(int value, Site site) { state_->variable(at(site)).store(value); }

void Sync::fence(Site site) {
  if (!is_weakened(Operation::fence, site)) rl::atomic_thread_fence(rl::mo_seq_cst, at(site));
}

void Sync::heavy_fence(Site site) {
  rl::atomic_thread_fence(rl::mo_seq_cst, at(site));
  if (has_heavy_fence() && !is_weakened(Operation::fence, site)) rl::systemwide_fence(at(site));
}

bool Sync::has_heavy_fence() { return current.has_heavy_fence; }

void Sync::wait(Word& word, std::uint32_t value) {
  rl::ctx().sched();
  if (word.cell().latest() != value) return rl::yield(1, at());
  if (current.search == Search::random && choose(16) == 0) return;
  waiting_on[rl::thread_index()] = &word;
  rl::ctx().park_current_thread(false, false, false, at());
}

void Sync::wake(Word& word) {
  rl::ctx().sched();
  for (rl::thread_id_t thread = 0; const void*& address : waiting_on) {
    if (address == &word) {
      address = nullptr;
      rl::ctx().unpark_thread(thread, false, at());
    }
    ++thread;
  }
}

unsigned thread_index() { return rl::thread_index(); }

void Sync::back_off(unsigned /*tries*/) { rl::yield(1, at()); }

void Sync::weak_point() {
  if (current.search != Search::random || choose(4) != 0) return;
  for (unsigned steps = choose(longest_stall); steps > 0; --steps) rl::ctx().sched();
}

}  // namespace model
