// The manual's code for libcurl, against a server of the test's own.

#include "tests/io/support.hpp"

#ifdef TEST_HAS_LIBCURL
#include "manual_libcurl.inc"

namespace {

using namespace test;

class Download {
 public:
  Download(Transfers& transfers, const bh::Listener& server, const std::string& path)
      : multi_(transfers.multi.get()) {
    const std::string url = "http://" + server.local_address().to_string() + path;
    curl_easy_setopt(transfer_, CURLOPT_URL, url.c_str());
    curl_easy_setopt(transfer_, CURLOPT_PROXY, "");
    curl_easy_setopt(transfer_, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(transfer_, CURLOPT_WRITEDATA, &body);
    curl_easy_setopt(transfer_, CURLOPT_WRITEFUNCTION, &keep);
    curl_multi_add_handle(multi_, transfer_);
  }
  Download(const Download&) = delete;
  Download& operator=(const Download&) = delete;
  ~Download() {
    curl_multi_remove_handle(multi_, transfer_);
    curl_easy_cleanup(transfer_);
  }

  std::string body;

 private:
  static std::size_t keep(char* bytes, std::size_t /*one*/, std::size_t size, void* body) {
    static_cast<std::string*>(body)->append(bytes, size);
    return size;
  }

  CURLM* multi_;
  CURL* transfer_ = curl_easy_init();
};

/// Answers only once all have asked, with each one's request line and then `body`.
bh::Task<> answer_together(const bh::Listener& listener, std::size_t clients, std::string body) {
  std::vector<std::pair<bh::Socket, std::string>> asked;
  while (asked.size() < clients) {
    auto& [socket, request] = asked.emplace_back(co_await listener.accept(), "");
    bh::Reader reader(socket);
    request = (co_await reader.read_line()).value_or("");
    while (!(co_await reader.read_line()).value_or("").empty()) continue;
  }
  for (const auto& [socket, request] : asked) {
    const std::string head =
        "HTTP/1.1 200 OK\r\nContent-Length: " + std::to_string(request.size() + body.size()) +
        "\r\n\r\n";
    const std::vector<std::string_view> parts{head, request, body};
    co_await socket.send_vectored(parts);
  }
}

TEST_CASE("libcurl runs several transfers at once, and a cancel ends one that hangs") {
  bh::Runtime rt{io_config(each_backend())};
  const bh::Listener listener = rt.run(rt.io().listen(any_port()));
  const std::string body = random_bytes(1 << 20);
  Transfers transfers;
  {
    const std::array<Download, 3> downloads{
        {{transfers, listener, "/0"}, {transfers, listener, "/1"}, {transfers, listener, "/2"}}};
    rt.run(bh::when_all(answer_together(listener, downloads.size(), body), transfers.run(rt.io())));
    for (std::size_t i = 0; i < downloads.size(); ++i) {
      CHECK(downloads[i].body == "GET /" + std::to_string(i) + " HTTP/1.1" + body);
    }
  }
  const Download ignored(transfers, listener, "/");
  auto running = rt.cpu().submit(transfers.run(rt.io()));
  const bh::Socket silent = rt.run(listener.accept());
  running.cancel();
  CHECK(running.result().status() == bh::Status::cancelled);
}

}  // namespace
#else
TEST_CASE("libcurl's multi interface") { test::skip("this build has no libcurl"); }
#endif
