// What a channel does with its items, of any shape and in any number.

#include <any>
#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <limits>
#include <random>
#include <stdexcept>
#include <thread>

#include "tests/coordination/stage.hpp"
#include "tests/support/seed.hpp"

namespace {

/// Counts the live ones, and notices if it was moved as bytes or is out of line.
template <std::size_t Size, std::size_t Alignment, bool MoveMayThrow>
class alignas(Alignment) Parcel {
 public:
  explicit Parcel(int value) : value_(value) { ++alive; }
  // NOLINTNEXTLINE(performance-noexcept-move-constructor): that is what is tested
  Parcel(Parcel&& other) noexcept(!MoveMayThrow) : Parcel(other.value()) {}
  Parcel& operator=(Parcel&& other) noexcept {
    value_ = other.value();
    return *this;
  }
  ~Parcel() { --alive; }

  int value() const {
    return self_ == this && reinterpret_cast<std::uintptr_t>(this) % Alignment == 0 ? value_ : -1;
  }

  static inline std::atomic<int> alive = 0;

 private:
  const Parcel* self_ = this;
  int value_;
  [[maybe_unused]] std::array<char, Size> load_{};
};

using SmallParcel = Parcel<1, 8, false>;
using LargeParcel = Parcel<5000, 256, false>;
using FragileParcel = Parcel<1, 8, true>;

}  // namespace

TEST_CASE_TEMPLATE("a channel acts as a bounded queue under any calls", T, SmallParcel, LargeParcel,
                   FragileParcel) {
  std::mt19937_64 random(test::seed());
  for (const std::size_t capacity : {std::size_t{0}, std::size_t{1}, std::size_t{9},
                                     std::size_t{700}, std::numeric_limits<std::size_t>::max()}) {
    CAPTURE(capacity);
    {
      bh::Channel<T> channel(capacity);
      std::deque<int> expected;
      for (int number = 0; number < 20'000; ++number) {
        const bool is_filling = number / 2000 % 2 == 0;
        if (random() % 4 < (is_filling ? 3U : 1U)) {
          T item(number);
          const bool has_room = expected.size() < capacity;
          REQUIRE(channel.try_send(std::move(item)) == has_room);
          if (has_room) expected.push_back(number);
          // NOLINTNEXTLINE(bugprone-use-after-move): only a success moves it
          if (!has_room) REQUIRE(item.value() == number);
        } else if (const std::optional<T> item = channel.try_receive()) {
          REQUIRE(item->value() == expected.at(0));
          expected.pop_front();
        } else {
          REQUIRE(expected.empty());
        }
        REQUIRE(channel.size() == expected.size());
      }
      static_cast<void>(channel.try_send(T(0)));
    }
    CHECK(T::alive == 0);
  }
}

TEST_CASE_TEMPLATE("items of senders that wait come in order", T, SmallParcel, FragileParcel) {
  for (const std::size_t capacity : {0, 1, 8}) {
    Stage stage;
    bh::Channel<T> channel(capacity);
    std::vector<bh::Future<void>> sends;
    while (sends.size() < 30)
      sends.push_back(stage.begin(channel.send(T(static_cast<int>(sends.size())))));
    for (int number = 0; number < 30; ++number) {
      REQUIRE(channel.size() == std::min<std::size_t>(capacity, 30 - number));
      const std::optional<T> item = channel.try_receive();
      REQUIRE((item ? item->value() : -1) == number);
    }
    bh::all(std::move(sends)).get();
  }
  CHECK(T::alive == 0);
}

TEST_CASE_FIXTURE(Stage, "an item that can be made of anything comes through a wrapper as it was") {
  bh::Channel<std::any> channel(2);
  REQUIRE(channel.try_send(std::any(7)));
  channel.close();
  const auto receive = [&] { return rt.run(bh::with_timeout(1h, channel.receive())); };
  CHECK(std::any_cast<int>(receive().value_or(0)) == 7);
  CHECK_FALSE(receive().has_value());
  CHECK(rt.run([]() -> bh::Task<std::string> { co_return {}; }).empty());
}

TEST_CASE("a channel may be declared before its item's type is complete") {
  struct Request;
  struct Server {
    bh::Channel<Request> inbox;
  };
  struct Request {};
  CHECK(Server{bh::Channel<Request>(3)}.inbox.capacity() == 3);
}

TEST_CASE("a channel may be destroyed while its last item is being taken out") {
  struct Slow {
    explicit Slow(const std::function<void()>* hook) noexcept : on_move(hook) {}
    Slow(Slow&& other) noexcept : on_move(other.on_move) { (*on_move)(); }

    const std::function<void()>* on_move;
  };
  std::function<void()> on_move = [] {};
  auto channel = std::make_unique<bh::Channel<Slow>>(1);
  REQUIRE(channel->try_send(Slow(&on_move)));
  std::atomic<bool> is_going = false;
  on_move = [&] { test::until([&] { return is_going.load(); }); };
  bool has_received = false;
  std::thread receiver([&, &from = *channel] { has_received = from.try_receive().has_value(); });
  test::until([&] { return channel->size() == 0; });
  is_going = true;
  channel.reset();
  receiver.join();
  CHECK(has_received);
}

TEST_CASE("a thread that meets another at one end of a channel has its turn cut short") {
  bh::Channel<int> channel(64);
  int& slice_left = bh::detail::this_thread.slice_left;
  const auto on_another_thread = [](auto work) { std::thread(work).join(); };
  REQUIRE(channel.try_send(0));
  const int outer_slice = std::exchange(slice_left, 256);

  on_another_thread([&] { CHECK(channel.try_receive() == 0); });
  REQUIRE(channel.try_send(1));
  CHECK(slice_left == 256);

  on_another_thread([&] { CHECK(channel.try_send(2)); });
  REQUIRE(channel.try_send(3));
  CHECK(std::exchange(slice_left, outer_slice) == 64);
}
