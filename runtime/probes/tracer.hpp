#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <iosfwd>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "bulkhead/detail/base/job_identity.hpp"
#include "bulkhead/detail/base/shards.hpp"
#include "bulkhead/detail/threads/thread_state.hpp"
#include "bulkhead/duration.hpp"

namespace bulkhead::detail {

struct TraceEvent {
  enum Kind : unsigned char {
    // Each of these three lasts until the thread's next `end` at the same depth.
    turn,
    stolen_fork,
    sleep,
    end,
    steal,
    hand_over,  ///< Starts an arrow, which the next `turn` or `arrival` of its subject ends.
    arrival,
    io,  ///< Lasted `length`, up to `time`, beside others on its thread.
  };

  TimePoint time;
  std::chrono::nanoseconds length;
  const void* subject;
  int thread;
  Kind kind;
  unsigned char name_size;
  std::array<char, 34> name;
};
static_assert(sizeof(TraceEvent) == 64);

struct Trace {
  TimePoint start;
  TimePoint end;
  std::vector<TraceEvent> events;  ///< Each thread's are in order.
  std::map<int, std::string> thread_names;
  std::uint64_t overwritten = 0;
};

void write_chrome_json(const Trace& trace, std::ostream& out);

/// Collects events while it is on. While it is off, each probe costs one predictable branch.
class Tracer {
 public:
  void start(std::size_t events_per_thread);
  Trace stop();

  bool is_on() const noexcept { return is_on_.load(relaxed); }

  void note(TraceEvent::Kind kind, std::string_view name, const Runnable* subject = nullptr,
            std::chrono::nanoseconds length = {}) noexcept {
    if (is_on()) [[unlikely]] {
      record(kind, name, subject, length);
    }
  }

  /// Shows the calling thread in `job`, or asleep, for as long as this lives.
  class [[nodiscard]] Span {
   public:
    Span(Tracer& tracer, TraceEvent::Kind kind, const JobIdentity* job = nullptr,
         const Runnable* subject = nullptr) noexcept {
      if (tracer.is_on()) [[unlikely]] {
        tracer_ = &tracer;
        tracer.begin(kind, job, subject);
      }
    }
    Span(const Span&) = delete;
    Span& operator=(const Span&) = delete;
    ~Span() {
      if (tracer_ != nullptr) [[unlikely]] {
        tracer_->note(TraceEvent::end, {});
      }
    }

   private:
    Tracer* tracer_ = nullptr;
  };

 private:
  struct alignas(cache_line) Buffer {
    Lock lock;
    std::size_t limit = 0;  // 0 while off.
    std::uint64_t written = 0;
    std::vector<TraceEvent> events;
    std::map<int, std::string> thread_names;
  };

  void begin(TraceEvent::Kind kind, const JobIdentity* job, const Runnable* subject) noexcept;
  void record(TraceEvent::Kind kind, std::string_view name, const Runnable* subject,
              std::chrono::nanoseconds length) noexcept;

  std::atomic<bool> is_on_{false};
  std::mutex switch_lock_;
  TimePoint started_;
  std::array<Buffer, shard_count> buffers_;
};

}  // namespace bulkhead::detail
