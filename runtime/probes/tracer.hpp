#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <iosfwd>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bulkhead/detail/base/shards.hpp"
#include "bulkhead/detail/threads/thread_state.hpp"
#include "bulkhead/duration.hpp"
#include "runtime/probes/switches.hpp"

namespace bulkhead::detail {

struct TraceEvent {
  enum Kind : unsigned char {
    // Each of these three lasts until the thread's next `end` at the same depth.
    turn,
    stolen_fork,
    sleep,
    region,  ///< Lasts until its `region_end`, or the end of the turn.
    end,
    region_end,
    outer_region,  ///< After a `region_end`: the one that is in force again.
    steal,
    hand_over,  ///< Starts an arrow, which the next `turn` or `arrival` of its subject ends.
    arrival,
    io,  ///< Lasted `length`, up to `time`, beside others on its thread.
  };

  static constexpr std::size_t longest_name = 34;

  TimePoint time;
  std::chrono::nanoseconds length;
  const void* subject;
  int thread;
  Kind kind;
  unsigned char name_size;
  std::array<char, longest_name> name;
};
static_assert(sizeof(TraceEvent) == 64);

/// A turn that was under way when the trace started.
struct EarlierTurn {
  std::optional<std::string> job;  ///< Nothing if it ended before the trace could ask.
  std::string thread_name;
  std::string region;  ///< Empty for none.
  std::optional<TimePoint> end;
};

struct Trace {
  TimePoint start;
  TimePoint end;
  std::vector<TraceEvent> events;  ///< Each thread's are in order.
  std::map<int, std::string> thread_names;
  std::map<int, EarlierTurn> earlier_turns;  ///< By thread.
  std::uint64_t overwritten = 0;
};

void write_chrome_json(const Trace& trace, std::ostream& out);

/// Collects events while it is on. While it is off, each probe costs one predictable branch.
class Tracer {
 public:
  explicit Tracer(Switches& switches) noexcept : switches_(switches) {}
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  ~Tracer();

  void start(std::size_t events_per_thread);
  Trace stop();

  bool is_on() const noexcept { return switches_.is_on(Switches::trace); }

  /// Of the trace that was last started, counting from 1.
  unsigned number() const noexcept { return number_.load(relaxed); }

  /// Just after `start`, for each thread that is in a turn of which the trace has no event.
  void add_earlier_turn(int thread, std::string thread_name, std::string job, std::string region);
  /// For such a thread.
  void end_earlier_turn() noexcept;

  /// For a thread that belongs to no runtime: notes an event in every trace that is under way.
  static void note_in_all(TraceEvent::Kind kind, std::string_view name) noexcept;

  void note(TraceEvent::Kind kind, std::string_view name, const Runnable* subject = nullptr,
            std::chrono::nanoseconds length = {}) noexcept {
    if (is_on()) [[unlikely]] {
      record(kind, name, subject, length);
    }
  }

  /// Shows the calling thread asleep for as long as this lives.
  class [[nodiscard]] Sleeping {
   public:
    explicit Sleeping(Tracer& tracer) noexcept : tracer_(tracer.is_on() ? &tracer : nullptr) {
      if (tracer_ != nullptr) tracer_->note(TraceEvent::sleep, {});
    }
    Sleeping(const Sleeping&) = delete;
    Sleeping& operator=(const Sleeping&) = delete;
    ~Sleeping() {
      if (tracer_ != nullptr) tracer_->note(TraceEvent::end, {});
    }

   private:
    Tracer* tracer_;
  };

 private:
  struct alignas(cache_line) Buffer {
    Lock lock;
    std::size_t limit = 0;  // 0 while off.
    std::uint64_t written = 0;
    std::vector<TraceEvent> events;
    std::map<int, std::string> thread_names;
  };

  void switch_off() noexcept;
  void record(TraceEvent::Kind kind, std::string_view name, const Runnable* subject,
              std::chrono::nanoseconds length) noexcept;

  Switches& switches_;
  std::atomic<unsigned> number_{0};  // It rises before the switch goes on.
  std::mutex switch_lock_;
  TimePoint started_;  // These two are under that lock.
  std::map<int, EarlierTurn> earlier_turns_;
  std::array<Buffer, shard_count> buffers_;

  ListLink<Tracer> link_{};
  static inline constinit Lock under_way_lock_;
  static inline constinit std::atomic<unsigned> under_way_count_{0};  // A hint.
  static inline constinit List<Tracer, &Tracer::link_> under_way_;
};

}  // namespace bulkhead::detail
