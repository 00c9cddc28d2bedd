// A trace in the Trace Event Format, which Perfetto and chrome://tracing open.

#include <unistd.h>

#include <algorithm>
#include <ostream>
#include <set>
#include <unordered_map>
#include <utility>

#include "runtime/base/text.hpp"
#include "runtime/probes/tracer.hpp"

namespace bulkhead::detail {
namespace {

using std::chrono::nanoseconds;

// An arrow can start or end only inside a slice, so a moment is drawn as the shortest one.
constexpr nanoseconds moment{1};

std::string json_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char next : printable(text)) {
    if (next == '"' || next == '\\') quoted += '\\';
    quoted += next;
  }
  return quoted + '"';
}

std::string microseconds(nanoseconds length) {
  const auto count = std::max(length, nanoseconds()).count();
  return std::to_string(count / 1000) + '.' + std::to_string(1000 + count % 1000).substr(1);
}

std::string_view name_of(const TraceEvent& event) {
  if (event.name_size != 0) return {event.name.data(), event.name_size};
  if (event.kind == TraceEvent::sleep) return "sleep";
  return event.kind <= TraceEvent::stolen_fork ? "job" : "region";
}

// Numbers go through std::to_string, since the stream's locale and flags are the user's.
class ChromeWriter {
 public:
  ChromeWriter(const Trace& trace, std::ostream& out) : trace_(trace), out_(out) {}

  void write() {
    std::vector<const TraceEvent*> by_time;
    by_time.reserve(trace_.events.size());
    for (const TraceEvent& event : trace_.events) by_time.push_back(&event);
    std::ranges::sort(by_time, {}, [](const TraceEvent* one) { return std::pair(one->time, one); });

    out_ << R"({"displayTimeUnit":"ns","otherData":{"overwritten_events":)"
         << std::to_string(trace_.overwritten) << R"(},"traceEvents":[)";
    for (const auto& [thread, name] : trace_.thread_names) name_thread(thread, name);
    for (const TraceEvent* event : by_time) add(*event);
    // What has not ended is the most telling part of a trace of a stall.
    for (auto& [thread, open] : open_) {
      while (!open.empty()) close(open, trace_.end);
    }
    for (const auto& [thread, turn] : trace_.earlier_turns) add(thread, turn);
    out_ << "\n]}\n";
  }

 private:
  struct Slice {
    const TraceEvent* event;
    TimePoint start;
  };
  using Open = std::vector<Slice>;

  static bool is_in_region(const Open& open) {
    return !open.empty() && open.back().event->kind >= TraceEvent::region;
  }

  void name_thread(int thread, std::string_view name) {
    line("M", "thread", "thread_name", thread, trace_.start,
         R"(,"args":{"name":)" + json_string(name) + '}');
  }

  void add(int thread, const EarlierTurn& turn) {
    if (!turn.job) return;
    if (!trace_.thread_names.contains(thread)) name_thread(thread, turn.thread_name);
    const nanoseconds length = turn.end.value_or(trace_.end) - trace_.start;
    line("X", "job", turn.job->empty() ? "job" : *turn.job, thread, trace_.start,
         R"(,"dur":)" + microseconds(length));
    if (turn.region.empty() || with_outermost_region_.contains(thread)) return;
    line("X", "region", cut_to(turn.region, TraceEvent::longest_name), thread, trace_.start,
         R"(,"dur":)" + microseconds(length - moment));
  }

  void add(const TraceEvent& event) {
    Open& open = open_[event.thread];
    switch (event.kind) {
      case TraceEvent::turn:
        end_arrow(event);
        [[fallthrough]];
      case TraceEvent::stolen_fork:
      case TraceEvent::sleep:
      case TraceEvent::region:
        return open.push_back({&event, event.time});
      case TraceEvent::end:
        while (is_in_region(open)) close(open, event.time);
        return close(open, event.time);
      case TraceEvent::region_end:
        open_unseen_region(open, event);
        if (is_in_region(open)) close(open, event.time);
        return;
      case TraceEvent::outer_region:
        return open_unseen_region(open, event);
      case TraceEvent::steal:
        return line("i", "steal", event, event.time, R"(,"s":"t")");
      case TraceEvent::hand_over:
        handed_over_[event.subject] = &event;
        return hand_over(event);
      case TraceEvent::arrival:
        end_arrow(event);
        return hand_over(event);
      case TraceEvent::io: {
        const std::string id = next_id();
        line("b", "io", event, event.time - event.length, id);
        return line("e", "io", event, event.time, id);
      }
    }
  }

  /// A region whose start is not on this thread's stack began before the turn, or before the trace.
  void open_unseen_region(Open& open, const TraceEvent& event) const {
    if (is_in_region(open) || (open.empty() && trace_.overwritten != 0)) return;
    open.push_back({&event, open.empty() ? trace_.start : open.back().start});
  }

  /// An end has no beginning if that was overwritten.
  void close(Open& open, TimePoint time) {
    if (open.empty()) return;
    constexpr std::array categories{"job", "fork", "sleep", "region"};
    // Readers add times as doubles, in which a slice that ends with its parent may seem to outlast
    // it. An earlier turn and its region may lie around those that are open.
    const TimePoint end = time - moment * (std::ssize(open) + 1);
    const auto [event, start] = open.back();
    if (open.size() == 1 && is_in_region(open)) with_outermost_region_.insert(event->thread);
    open.pop_back();
    line("X", categories[std::min(event->kind, TraceEvent::region)], *event, start,
         R"(,"dur":)" + microseconds(std::max(moment, end - start)));
  }

  void end_arrow(const TraceEvent& to) {
    const auto found = handed_over_.find(to.subject);
    if (found == handed_over_.end()) return;
    const TraceEvent& from = *found->second;
    handed_over_.erase(found);
    const std::string id = next_id();
    line("s", "arrow", "arrow", from.thread, from.time, id);
    line("f", "arrow", "arrow", to.thread, to.time, id + R"(,"bp":"e")");
  }

  std::string next_id() { return R"(,"id":)" + std::to_string(++ids_); }

  void hand_over(const TraceEvent& event) {
    line("X", "hand-over", event, event.time, R"(,"dur":)" + microseconds(moment));
  }

  void line(std::string_view phase, std::string_view category, const TraceEvent& event,
            TimePoint time, std::string_view more) {
    line(phase, category, name_of(event), event.thread, time, more);
  }

  void line(std::string_view phase, std::string_view category, std::string_view name, int thread,
            TimePoint time, std::string_view more) {
    out_ << std::exchange(separator_, ",\n") << R"({"ph":")" << phase << R"(","cat":")" << category
         << R"(","name":)" << json_string(name) << R"(,"pid":)" << process_ << R"(,"tid":)"
         << std::to_string(thread) << R"(,"ts":)" << microseconds(time - trace_.start) << more
         << '}';
  }

  const Trace& trace_;
  std::ostream& out_;
  const std::string process_ = std::to_string(getpid());
  const char* separator_ = "\n";
  std::uint64_t ids_ = 0;
  std::map<int, Open> open_;
  std::set<int> with_outermost_region_;  // Threads whose events give their earlier turn's regions.
  std::unordered_map<const void*, const TraceEvent*> handed_over_;
};

}  // namespace

void write_chrome_json(const Trace& trace, std::ostream& out) { ChromeWriter(trace, out).write(); }

}  // namespace bulkhead::detail
