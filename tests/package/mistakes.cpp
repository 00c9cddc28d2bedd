// What newcomers write first. Each line under a comment "says:" must draw exactly one error, which
// holds those words. check_mistakes.py sees to it.

#include <bulkhead/bulkhead.hpp>

namespace bh = bulkhead;

bh::Task<int> answer();
int square(int);

#ifdef MAKE_MISTAKES
bh::Task<> mistakes(bh::Runtime& rt, bh::Future<int> future, bh::Task<int> task) {
  // says: work is a callable without parameters
  rt.cpu().submit(42);
  // says: work is a callable without parameters
  rt.cpu().submit([](int n) { return n; }, {.name = "takes an argument"});
  // says: work is a callable without parameters
  rt.cpu().submit(square, 3);
  // says: work is a callable without parameters
  static_cast<void>(rt.cpu().post(square));
  // says: work is a callable without parameters
  rt.run(square);
  // says: work is a callable without parameters
  co_await bh::on(rt.blocking(), square(3));
  // says: co_await std::move(future)
  co_await future;
  // says: a Task does nothing until
  answer();
  // says: a full pool may refuse
  rt.cpu().post([] {});
  // says: takes (index) or (begin, end)
  bh::parallel_for(0, 10, [] {});
  // says: for coroutines, use with_task_group
  bh::scope([](bh::Spawner& spawner) { spawner.spawn(answer); });
  // says: add must take it as Sum& or auto&
  bh::parallel_fold(0, 9, [] { return 0; }, [](int, int) {}, [](int&, int) {});
  // says: a Future has one owner
  [[maybe_unused]] const bh::Future<int> second_future = future;
  // says: a Task runs once
  [[maybe_unused]] const bh::Task<int> second_task = task;
  // says: pass it with std::move
  rt.cpu().submit(task);
}

#ifdef __clang__  // GCC has no way to be told what a function borrows.
std::string text();
std::vector<std::byte> bytes();

void dangling(bh::IoPool& io, const bh::File& file, const bh::Socket& socket) {
  // says: will be destroyed at the end of the full-expression
  [[maybe_unused]] const auto written = file.write(text(), 0);
  // says: will be destroyed at the end of the full-expression
  [[maybe_unused]] const auto streamed = io.write_all(1, bytes());
  // says: will be destroyed at the end of the full-expression
  [[maybe_unused]] const auto sent = socket.send_all(text());
}

bh::Task<std::size_t> dangling_return(const bh::Socket& socket) {
  std::vector<std::byte> buffer(1);
  // says: stack memory associated with local variable
  return socket.receive_all(buffer);
}
#endif
#endif

bh::Task<> no_mistake(const bh::Socket& socket, std::span<const std::byte> bytes) {
  co_await socket.send_all(std::to_string(42));
  auto later = socket.send_all(bytes.first(1));
  co_await later;
}
