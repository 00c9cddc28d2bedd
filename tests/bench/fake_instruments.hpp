#pragma once

#include "bench/harness/rounds.hpp"

namespace test {

/// A machine on which time passes only when a body says so. Its timer runs at 2 GHz.
struct FakeInstruments final : bulkhead::detail::Instruments {
  double time_ns = 0;
  double core_ghz = 3;
  double reading_cost_ns = 30;
  bool has_counters = false, counters_running = true;
  bulkhead::detail::Whereabouts where{.cpu = 5};
  bulkhead::detail::ThreadUsage usage{.threads = 1};
  std::optional<std::string> pin_refusal;
  std::optional<int> pinned_to, agreed_cpu;

  void work(double ns) {
    time_ns += ns;
    usage.own_cpu_ns += ns;
  }

  bulkhead::bench::Body body_taking(double ns) {
    return [this, ns] { work(ns); };
  }

  bulkhead::bench::Measurement measure(const bulkhead::bench::Body& body,
                                       const bulkhead::bench::Options& options = {}) {
    return run_rounds(*this, {{"", body}}, options).measurements.at(0);
  }

  void start() override {
    time_at_start_ = time_ns;
    cpu_at_start_ = cpu_ns();
    work(reading_cost_ns);
  }

  bulkhead::detail::Interval stop(std::int64_t /*real_ticks*/) override {
    const double used_ns = cpu_ns() - cpu_at_start_;
    bulkhead::detail::Interval interval{(time_ns - time_at_start_) * ticks_per_ns(), used_ns};
    // Counted cycles differ from estimated ones here, so that a test can tell which it got.
    if (has_counters && counters_running)
      interval.events = {used_ns * 4, used_ns * 8, used_ns / 10};
    return interval;
  }

  double now_ns() override { return time_ns; }
  double ticks_per_ns() override { return 2; }
  double ticks_per_cycle() override { return ticks_per_ns() / core_ghz; }
  std::string perf_status() override { return has_counters ? "counting" : "refused by the test"; }
  bulkhead::detail::Whereabouts whereabouts() override { return where; }
  bulkhead::detail::ThreadUsage thread_usage() override { return usage; }

  std::optional<std::string> pin(int cpu) override {
    if (!pin_refusal) pinned_to = cpu;
    return pin_refusal;
  }

  int begin_rounds() override { return agreed_cpu.value_or(where.cpu); }
  bool offer_turn() override { return false; }

 private:
  double cpu_ns() const { return usage.own_cpu_ns + usage.others_cpu_ns; }

  double time_at_start_ = 0, cpu_at_start_ = 0;
};

}  // namespace test
