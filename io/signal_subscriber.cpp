#include "io/signal_subscriber.hpp"

#include <pthread.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <mutex>
#include <string>
#include <thread>

#include "bulkhead/errors.hpp"
#include "io/system.hpp"

namespace bulkhead::detail {
namespace {

// All that can be kept then fits in the smallest pipe, so a flood of one signal loses no other.
constexpr int most_kept = 32;

constexpr std::array unawaitable{SIGKILL, SIGSTOP, SIGURG,  SIGSEGV, SIGBUS,
                                 SIGFPE,  SIGILL,  SIGTRAP, SIGSYS};

struct Disposition {
  unsigned subscribers = 0;
  struct sigaction before{};
};

constinit std::mutex subscribing;  // Guards `dispositions`, and changes to the list.
constinit std::array<Disposition, NSIG> dispositions{};
constinit std::atomic<SignalSubscriber*> first_subscriber{nullptr};
constinit std::atomic<unsigned> handlers_running{0};

}  // namespace

SignalSubscriber::SignalSubscriber(const std::vector<int>& numbers) : process_(getpid()) {
  if (numbers.empty()) throw UsageError("Signals needs at least one signal");
  sigemptyset(&numbers_);
  for (const int number : numbers) {
    if (std::ranges::count(unawaitable, number) != 0 || sigaddset(&numbers_, number) != 0) {
      throw UsageError("signal " + std::to_string(number) + " cannot be awaited");
    }
  }
  Pipe pipe = required_pipe(O_NONBLOCK, "pipe for Signals");
  out_ = std::move(pipe.out);
  in_ = std::move(pipe.in);
  blocked_ = required_fd(signalfd(-1, &numbers_, SFD_CLOEXEC | SFD_NONBLOCK), "signalfd");

  [[maybe_unused]] static const int registered =
      pthread_atfork([] { subscribing.lock(); }, [] { subscribing.unlock(); }, &forget_all);
  const std::lock_guard locked(subscribing);
  next_ = first_subscriber.load();
  first_subscriber = this;
  struct sigaction action{};
  action.sa_handler = &handle;
  action.sa_flags = SA_RESTART | SA_ONSTACK;
  for (int number = 1; number < NSIG; ++number) {
    if (sigismember(&numbers_, number) == 1 && dispositions[number].subscribers++ == 0) {
      sigaction(number, &action, &dispositions[number].before);
    }
  }
}

SignalSubscriber::~SignalSubscriber() {
  if (process_ != getpid()) return;
  {
    const std::lock_guard locked(subscribing);
    leave();
  }
  while (handlers_running != 0) std::this_thread::yield();
}

void SignalSubscriber::leave() noexcept {
  for (int number = 1; number < NSIG; ++number) {
    if (sigismember(&numbers_, number) == 1 && --dispositions[number].subscribers == 0) {
      sigaction(number, &dispositions[number].before, nullptr);
    }
  }
  std::atomic<SignalSubscriber*>* link = &first_subscriber;
  while (*link != this) link = &link->load()->next_;
  *link = next_.load();
}

/// In a forked child, whose signals are not its parent's.
void SignalSubscriber::forget_all() noexcept {
  while (SignalSubscriber* one = first_subscriber) one->leave();
  handlers_running = 0;
  subscribing.unlock();
}

void SignalSubscriber::handle(int number) noexcept {
  const int interrupted_error = errno;
  ++handlers_running;
  for (SignalSubscriber* one = first_subscriber; one != nullptr; one = one->next_) {
    if (sigismember(&one->numbers_, number) != 1) continue;
    if (one->process_ != getpid()) {
      // A child that has not come to `forget_all` yet. It gets the signal again on return.
      sigaction(number, &dispositions[number].before, nullptr);
      raise(number);
      break;
    }
    const auto byte = static_cast<unsigned char>(number);
    if (one->kept_[number]++ >= most_kept ||
        system_call(SYS_write, one->in_.get(), &byte, 1L) != 1) {
      --one->kept_[number];
    }
  }
  --handlers_running;
  errno = interrupted_error;
}

std::optional<int> SignalSubscriber::take() noexcept {
  if (signalfd_siginfo found{}; system_call(SYS_read, blocked_.get(), &found, sizeof found) > 0) {
    handle(static_cast<int>(found.ssi_signo));
  }
  unsigned char number = 0;
  if (system_call(SYS_read, out_.get(), &number, 1L) != 1) return std::nullopt;
  --kept_[number];
  return number;
}

}  // namespace bulkhead::detail
