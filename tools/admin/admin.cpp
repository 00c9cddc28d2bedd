#include "bulkhead/admin.hpp"

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <deque>
#include <thread>

#include "bulkhead/runtime.hpp"
#include "tools/admin/http.hpp"
#include "tools/admin/routes.hpp"
#include "tools/admin/sockets.hpp"

namespace bulkhead {

using detail::admin::Fd;
using detail::admin::HttpServer;
using detail::admin::Request;

namespace {

/// While it lives, on this thread. A blocked fault would kill without running a crash handler.
class SignalsBlocked {
 public:
  SignalsBlocked() noexcept {
    sigset_t all;
    sigfillset(&all);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS})
      sigdelset(&all, fault);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

/// Where that is denied, the creator cannot have been pinned either.
void confine(std::thread& thread, const std::vector<int>& cpus) {
  if (cpus.empty()) return;
  std::vector<cpu_set_t> mask(std::ranges::max(cpus) / CPU_SETSIZE + 1);
  const std::size_t bytes = mask.size() * sizeof(cpu_set_t);
  for (const int cpu : cpus) CPU_SET_S(cpu, bytes, mask.data());
  pthread_setaffinity_np(thread.native_handle(), bytes, mask.data());
}

}  // namespace

struct Admin::Parts {
  // A trace holds one thread, and a change may hold another. TCP has its own, so that no stranger
  // can keep the owner waiting.
  static constexpr int threads_for_owner = 3;
  static constexpr int threads_for_tcp = 2;

  Parts(Runtime& served, AdminOptions options)
      : runtime(served),
        plan(served.plan()),
        routes(served, std::move(options.config_file)),
        socket(options.directory.empty() ? detail::admin::socket_directory(geteuid())
                                         : options.directory),
        closing(eventfd(0, EFD_CLOEXEC)) {
    if (!closing) detail::admin::fail("cannot make an eventfd");
    if (options.metrics_port) {
      tcp = detail::admin::listen_on_tcp(options.metrics_address, *options.metrics_port);
      port = detail::admin::port_of(tcp);
    }
  }

  ~Parts() {
    eventfd_write(closing.get(), 1);
    for (std::thread& thread : threads) thread.join();
  }

  void start() {
    for (int i = 0; i < threads_for_owner; ++i) {
      add_thread(socket.fd(), [this](const Request& asked) { return routes.for_owner(asked); });
    }
    for (int i = 0; tcp && i < threads_for_tcp; ++i) {
      add_thread(tcp.get(), [this](const Request& asked) { return routes.for_anyone(asked); });
    }
  }

  void add_thread(int listener, std::function<detail::admin::Reply(const Request&)> route) {
    HttpServer& server = servers.emplace_back(std::move(route), closing.get());
    const SignalsBlocked inherited;
    std::thread& thread =
        threads.emplace_back([this, listener, &server] { serve(listener, server); });
    const std::string name = "bh-admin-" + std::to_string(threads.size() - 1);
    pthread_setname_np(thread.native_handle(), name.c_str());
    if (plan.machine.is_this_host) confine(thread, plan.service.cpus);
  }

  void serve(int listener, HttpServer& server) const noexcept {
    std::array<pollfd, 2> watched{{{closing.get(), POLLIN, 0}, {listener, POLLIN, 0}}};
    while (::poll(watched.data(), watched.size(), -1) <= 0 || watched[0].revents == 0) {
      const Fd client(::accept4(listener, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
      if (!client) {
        // With no descriptor to spare, the listener stays readable.
        if (errno != EAGAIN) ::poll(watched.data(), 1, 100);
      } else if (listener == tcp.get() || detail::admin::is_trusted(client)) {
        try {
          server.answer(client);
        } catch (...) {
          runtime.log("the admin endpoint could not answer a request");
        }
      }
    }
  }

  const pid_t process = getpid();
  const Runtime& runtime;
  Plan plan;
  detail::admin::Routes routes;
  detail::admin::PrivateSocket socket;
  Fd tcp;
  std::uint16_t port = 0;
  Fd closing;
  std::deque<HttpServer> servers;
  std::deque<std::thread> threads;
  Parts* next_left_behind = nullptr;
};

Admin::Admin(Runtime& runtime, AdminOptions options)
    : parts_(std::make_unique<Parts>(runtime, std::move(options))) {
  parts_->start();
}

Admin::~Admin() {
  if (parts_->process == getpid()) return;
  // A forked child has no threads to join, and the socket is its parent's. The parts stay
  // reachable, so that a leak checker sees they are left on purpose.
  static constinit std::atomic<Parts*> left_behind{nullptr};
  Parts* const parts = parts_.release();
  parts->next_left_behind = left_behind.exchange(parts);
}

const std::string& Admin::socket_path() const noexcept { return parts_->socket.path(); }

std::uint16_t Admin::metrics_port() const noexcept { return parts_->port; }

}  // namespace bulkhead
