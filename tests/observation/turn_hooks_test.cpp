#include <map>

#include "tests/pools/rig.hpp"

namespace test {
namespace {

constinit const bh::ContextKey<int> span_key;
constinit thread_local int thread_span = 0;

/// Keeps `thread_span` as a tracing library would, and counts what is out of order.
struct Spans {
  bh::Hooks hooks() {
    return {.on_resume =
                [this](std::string_view /*job*/) {
                  faults += thread_span != 0 ? 1 : 0;
                  thread_span = span_key.get() != nullptr ? *span_key.get() : -1;
                  ++open;
                },
            .on_suspend =
                [this](std::string_view /*job*/) {
                  faults += thread_span == 0 ? 1 : 0;
                  thread_span = 0;
                  --open;
                }};
  }

  void expect(int span) { faults += thread_span != span ? 1 : 0; }

  std::atomic<int> faults{0};
  std::atomic<int> open{0};
};

TEST_CASE("a thread-local span follows its job across waits, forks and pools") {
  Spans spans;
  {
    bh::Runtime runtime({.cpu = {{.workers = 2, .hooks = spans.hooks()}},
                         .blocking = {{.max_threads = 1, .hooks = spans.hooks()}}});
    const auto request = [&](int span) -> bh::Task<> {
      const auto check = [&] { spans.expect(span); };
      check();
      co_await bh::yield();
      check();
      bh::parallel_for(0, 500, [&](int) { check(); }, {.max_grain = 1});
      co_await bh::when_all(check, check, check);
      co_await runtime.io().stat("/");
      check();
      co_await bh::on(runtime.blocking(), [&] {
        {
          const auto inner = span_key.set(span + 1000);
          runtime.blocking().submit([&] { spans.expect(span + 1000); }).get();  // As a guest.
        }
        check();
      });
      check();
    };
    std::vector<bh::Future<void>> requests;
    for (int span = 1; span <= 100; ++span) {
      const auto set = span_key.set(span);
      requests.push_back(runtime.cpu().submit(request(span)));
    }
    for (bh::Future<void>& one : requests) one.get();

    const auto set = span_key.set(7);
    std::latch both(2);
    const auto meet = [&] {
      both.arrive_and_wait();
      spans.expect(7);
    };
    runtime.cpu().enter([&] { bh::join(meet, meet); });
    spans.expect(0);
  }
  CHECK(spans.faults == 0);
  CHECK(spans.open == 0);
}

TEST_CASE("the hooks of a job's turn enclose its own hooks, and end before its waiter goes on") {
  std::string calls;
  const auto noting = [&](const char* hook) {
    return
        [&calls, hook](std::string_view job, auto...) { calls += hook + std::string(job) + ' '; };
  };
  Rig rig(each_kind(), {.hooks = {.before_job = noting("before:"),
                                  .after_job = noting("after:"),
                                  .on_resume = noting("resume:"),
                                  .on_suspend = noting("suspend:")}});
  rig.pool.run([]() -> bh::Task<> { co_await bh::yield(); }, {.name = "a"});
  CHECK(calls == "resume:a before:a suspend:a resume:a after:a suspend:a ");
}

TEST_CASE("a hook of a turn that throws is reported, and the job runs") {
  Rig rig(each_kind(),
          {.hooks = {.on_resume = [](std::string_view) { throw std::runtime_error("hook"); }}});
  CHECK(rig.pool.run(one) == 1);
  REQUIRE(rig.errors.all().size() == 1);
  CHECK(rig.errors.all()[0].message == "hook");
}

}  // namespace
}  // namespace test
