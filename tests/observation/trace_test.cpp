#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "tests/pools/rig.hpp"

namespace test {
namespace {

using nlohmann::json;

json stop_trace(bh::Runtime& runtime) {
  std::ostringstream out;
  out << std::hex << std::showbase;  // The caller's flags must not reach the JSON.
  runtime.stop_trace(out);
  return json::parse(out.str());
}

std::vector<json> events_in(const json& trace, const std::string& category,
                            const std::string& name = "") {
  std::vector<json> found;
  for (const json& event : trace.at("traceEvents")) {
    if (event.at("cat") == category && (name.empty() || event.at("name") == name))
      found.push_back(event);
  }
  return found;
}

TEST_CASE("a trace shows jobs, steals, sleeps and IO, with arrows across pools") {
  bh::Runtime runtime({.cpu = {{.workers = 2}}});
  runtime.start_trace();
  runtime.run(
      [&]() -> bh::Task<> {
        std::latch both(2);
        bh::join([&] { both.arrive_and_wait(); }, [&] { both.arrive_and_wait(); });
        co_await runtime.io().stat("/");
        // Ends only once its caller has suspended, so that there is a way back to draw.
        const auto query = [&] {
          until([&] { return runtime.dump().jobs.at(0).stage == bh::JobStage::suspended; });
        };
        bh::JobOptions options{.name = "query"};
        co_await bh::on(runtime.blocking(), query, std::move(options));
      },
      {.name = "page"});
  const std::uint64_t sleeps = runtime.cpu().stats().sleeps;
  until([&] {
    runtime.run(one);
    std::this_thread::sleep_for(1ms);
    return runtime.cpu().stats().sleeps > sleeps + 2;
  });
  const json trace = stop_trace(runtime);

  CHECK(events_in(trace, "job", "page").size() == 3);
  CHECK(events_in(trace, "job", "query").size() == 1);
  CHECK(events_in(trace, "fork", "page").size() == 1);
  CHECK(events_in(trace, "steal").size() == 1);
  CHECK(!events_in(trace, "sleep").empty());
  CHECK(events_in(trace, "io", "stat").size() >= 2);

  std::map<int, std::string> pool_of;
  for (const json& thread : events_in(trace, "thread")) {
    const std::string name = thread.at("args").at("name");
    pool_of[thread.at("tid")] = name.substr(0, name.rfind('-'));
  }
  std::map<int, std::string> routes;
  for (const json& end : events_in(trace, "arrow")) {
    routes[end.at("id")] += (end.at("ph") == "f" ? ">" : "") + pool_of.at(end.at("tid"));
  }
  std::set<std::string> drawn;
  for (const auto& [id, route] : routes) drawn.insert(route);
  for (const char* route : {"cpu>io", "io>cpu", "cpu>blocking", "blocking>cpu"}) {
    CHECK_MESSAGE(drawn.contains(route), std::string(route));
  }
}

TEST_CASE("a trace keeps the newest events within its bound, and shows a job that has not ended") {
  bh::Runtime runtime(workers(1));
  runtime.start_trace(16);
  for (int i = 0; i < 1000; ++i) runtime.run(one);
  const Blocker blocker(runtime.cpu());
  const json trace = stop_trace(runtime);
  CHECK(events_in(trace, "job").size() <= 9);
  CHECK(events_in(trace, "job", "blocker").size() == 1);
  CHECK(trace.at("otherData").at("overwritten_events").get<int>() > 2900);

  runtime.start_trace();
  CHECK(events_in(stop_trace(runtime), "job").size() == 1);
}

TEST_CASE("a trace shows the turns that began before it") {
  bh::Runtime runtime({.cpu = {{.workers = 1}}, .io = {}});
  const Blocker endless(runtime.blocking());
  for (int trace_number = 0; trace_number < 2; ++trace_number) {
    Blocker ending(runtime.cpu());
    runtime.start_trace();
    ending.open();
    runtime.run(one, {.name = "next"});
    const json trace = stop_trace(runtime);
    const std::vector<json> earlier = events_in(trace, "job", "blocker");
    const json next = events_in(trace, "job", "next").at(0);
    REQUIRE(earlier.size() == 2);
    for (const json& turn : earlier) {
      const double end = turn.at("ts").get<double>() + turn.at("dur").get<double>();
      CHECK((end <= next.at("ts").get<double>()) == (turn.at("tid") == next.at("tid")));
    }
  }
}

TEST_CASE("a trace that starts inside a job shows that job") {
  bh::Runtime runtime(workers(1));
  const auto whole_program = [&] {
    const bh::Region outer("outer");
    runtime.start_trace();
    {
      const bh::Region inner("inner");
    }
    return stop_trace(runtime);
  };
  const json trace = runtime.run(whole_program, {.name = "whole"});
  CHECK(events_in(trace, "job", "whole").size() == 1);
  CHECK(events_in(trace, "region", "outer").size() == 1);
  CHECK(events_in(trace, "region", "inner").size() == 1);
}

TEST_CASE("a trace shows a region that began before it and outlasts it, in that turn alone") {
  bh::Runtime runtime(workers(1));
  const auto regions_in_a_trace = [&] {
    runtime.start_trace();
    return events_in(stop_trace(runtime), "region", "long").size();
  };
  runtime.run([&]() -> bh::Task<> {
    bh::Future<std::size_t> next;
    const bh::Context outside = bh::Context::current();
    const bh::Region region("long");
    CHECK(regions_in_a_trace() == 1);
    {
      const auto guard = outside.enter();
      next = runtime.cpu().submit(regions_in_a_trace);
    }
    while (!next.ready()) co_await bh::yield();
    const std::size_t in_next_turn = co_await std::move(next);
    CHECK(in_next_turn == 0);
  });
}

TEST_CASE("a region is shown on every thread and in every turn that it reaches") {
  bh::Runtime runtime(workers(2));
  runtime.start_trace();
  {
    const bh::Region region("main\n");
  }
  runtime.run([]() -> bh::Task<> {
    const bh::Region region("step");
    std::latch both(2);
    bh::join([&] { both.arrive_and_wait(); }, [&] { both.arrive_and_wait(); });
    co_await bh::yield();
  });
  const json trace = stop_trace(runtime);
  CHECK(events_in(trace, "region", "main\\x0a").size() == 1);
  CHECK(events_in(trace, "region", "step").size() == 3);
}

TEST_CASE("slices that end together are drawn so that a reader can nest them") {
  bh::Runtime runtime(workers(1));
  runtime.start_trace();
  const auto whole_program = [&] {
    const bh::Region outer("outer");
    const bh::Region inner("inner");
    const auto start = std::chrono::steady_clock::now();
    until([&] { return std::chrono::steady_clock::now() > start + 1us; });
    return stop_trace(runtime);
  };
  const json trace = runtime.run(whole_program, {.name = "whole"});
  const auto end_of = [&](const std::string& category, const std::string& name) {
    const json slice = events_in(trace, category, name).at(0);
    return slice.at("ts").get<double>() + slice.at("dur").get<double>();
  };
  CHECK(end_of("region", "inner") < end_of("region", "outer"));
  CHECK(end_of("region", "outer") < end_of("job", "whole"));
}

TEST_CASE("a job's name stays text in a trace") {
  bh::Runtime runtime(workers(1));
  runtime.start_trace();
  runtime.run(one, {.name = "\"}\\\n\xff"});
  std::string long_name = "x";
  for (int i = 0; i < 40; ++i) long_name += "é";
  runtime.run(one, {.name = long_name});
  const json trace = stop_trace(runtime);
  CHECK(events_in(trace, "job", R"("}\\x0a\xff)").size() == 1);
  CHECK(events_in(trace, "job", long_name.substr(0, 33)).size() == 1);
}

TEST_CASE("a trace is started once and stopped once") {
  bh::Runtime runtime(workers(1));
  CHECK(mentions(misuse([&] { stop_trace(runtime); }), "start_trace"));
  CHECK(mentions(misuse([&] { runtime.start_trace(0); }), "events"));
  CHECK(mentions(misuse([&] { runtime.start_trace(std::size_t{1} << 40); }), "events"));
  runtime.start_trace();
  CHECK(mentions(misuse([&] { runtime.start_trace(); }), "stop_trace"));
}

}  // namespace
}  // namespace test
