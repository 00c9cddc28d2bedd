#include "bulkhead/admin.hpp"

#include <pthread.h>
#include <sys/eventfd.h>

#include <atomic>
#include <deque>
#include <functional>
#include <system_error>

#include "bulkhead/runtime.hpp"
#include "runtime/base/owned_fd.hpp"
#include "runtime/threads/create_thread.hpp"
#include "tools/admin/connections.hpp"
#include "tools/admin/http.hpp"
#include "tools/admin/routes.hpp"
#include "tools/admin/sockets.hpp"
#include "tools/admin/system.hpp"

namespace bulkhead {

using detail::OwnedFd;
using detail::admin::Connections;
using detail::admin::HttpServer;
using detail::admin::is_trusted;
using detail::admin::Request;

namespace {

/// Joins when it is destroyed. A std::thread would lose the program's static TLS from its stack.
class AdminThread {
 public:
  AdminThread(const std::string& name, const std::vector<int>& cpus, std::function<void()> body)
      : body_(std::move(body)) {
    detail::IdMask mask(cpus);
    const int error = detail::create_thread(handle_, default_stack_size, nullptr, run, this);
    if (error != 0) throw std::system_error(error, std::generic_category(), "cannot start " + name);
    pthread_setname_np(handle_, name.c_str());
    // Where this is denied, the creator cannot have been pinned either.
    if (!cpus.empty()) pthread_setaffinity_np(handle_, mask.bytes(), mask.cpu_set());
  }
  AdminThread(const AdminThread&) = delete;
  AdminThread& operator=(const AdminThread&) = delete;
  ~AdminThread() { pthread_join(handle_, nullptr); }

 private:
  static void* run(void* self) {
    static_cast<AdminThread*>(self)->body_();
    return nullptr;
  }

  std::function<void()> body_;
  pthread_t handle_{};
};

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
    threads.clear();
  }

  void start() {
    Connections& owners = listeners.emplace_back(socket.fd(), closing.get(), is_trusted);
    for (int i = 0; i < threads_for_owner; ++i) {
      add_thread(owners, [this](const Request& asked) { return routes.for_owner(asked); });
    }
    if (!tcp) return;
    Connections& anyones = listeners.emplace_back(tcp.get(), closing.get(), nullptr);
    for (int i = 0; i < threads_for_tcp; ++i) {
      add_thread(anyones, [this](const Request& asked) { return routes.for_anyone(asked); });
    }
  }

  void add_thread(Connections& clients, std::function<detail::admin::Reply(const Request&)> route) {
    HttpServer& server = servers.emplace_back(std::move(route));
    threads.emplace_back("bh-admin-" + std::to_string(threads.size()),
                         plan.machine.is_this_host ? plan.service.cpus : std::vector<int>{},
                         [this, &clients, &server] { serve(clients, server); });
  }

  void serve(Connections& clients, HttpServer& server) const noexcept {
    while (true) {
      try {
        std::optional<Connections::Client> client = clients.next_request();
        if (!client) return;
        const auto pause = [&](auto time) { return clients.pause(*client, time); };
        client->bytes = server.answer(std::move(client->bytes), pause);
        clients.reply(std::move(*client));
      } catch (...) {
        runtime.log("the admin endpoint could not answer a request");
      }
    }
  }

  const pid_t process = getpid();
  const Runtime& runtime;
  Plan plan;
  detail::admin::Routes routes;
  detail::admin::PrivateSocket socket;
  OwnedFd tcp;
  std::uint16_t port = 0;
  OwnedFd closing;
  std::deque<Connections> listeners;
  std::deque<HttpServer> servers;
  std::deque<AdminThread> threads;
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
