// The manual's code for libpq, against the server that with-postgres starts.

#include "tests/io/support.hpp"

#ifdef TEST_HAS_LIBPQ
#include "manual_libpq.inc"

namespace {

using namespace test;

using Connection = std::unique_ptr<PGconn, decltype(&PQfinish)>;

constexpr const char* needs_server =
    "PostgreSQL is not installed, or with-postgres did not start this";
bool has_server() { return std::getenv("TEST_POSTGRES") != nullptr; }

bh::Task<Connection> open_database(bh::IoPool& io, std::string further = {}) {
  const std::string settings = std::getenv("TEST_POSTGRES") + (" gssencmode=disable " + further);
  Connection db(PQconnectStart(settings.c_str()), &PQfinish);
  co_await finish_connecting(io, db.get());
  co_return db;
}

bh::Task<std::string> ask(bh::IoPool& io, const Connection& db, std::string sql) {
  const PgResult result = co_await execute(io, db.get(), std::move(sql));
  co_return PQntuples(result.get()) == 1 ? PQgetvalue(result.get(), 0, 0)
                                         : PQresultErrorMessage(result.get());
}

TEST_CASE("libpq connects, and sends and receives more than a socket holds") {
  if (!has_server()) return skip(needs_server);
  bh::Runtime rt{io_config(each_backend())};
  const Connection db = rt.run(open_database(rt.io()));
  const std::string long_text(20 << 20, 'x');
  CHECK(rt.run(ask(rt.io(), db, "select '" + long_text + "'")) == long_text);
  CHECK(rt.run(ask(rt.io(), db, "select 1/0")).find("division by zero") != std::string::npos);
  CHECK(mentions(error_of<std::runtime_error>(rt, open_database(rt.io(), "password=wrong")),
                 "password"));
}

TEST_CASE("queries that wait for a lock hold no worker, and a deadline ends one") {
  if (!has_server()) return skip(needs_server);
  const auto clock = std::make_shared<bh::ManualClock>();
  bh::Config config = io_config(each_backend());
  config.clock = clock;
  bh::Runtime rt{config};
  const Connection holder = rt.run(open_database(rt.io()));
  rt.run(ask(rt.io(), holder, "select pg_advisory_lock(1)"));

  const auto wait_in_line = [&]() -> bh::Task<std::string> {
    const Connection db = co_await open_database(rt.io());
    co_return co_await ask(rt.io(), db, "select pg_advisory_xact_lock(1); select 'through'");
  };
  std::vector<bh::Future<std::string>> waiters(6);
  for (auto& waiter : waiters) waiter = rt.cpu().submit(wait_in_line);
  auto hurried = rt.cpu().submit(wait_in_line, {.timeout = 1s});
  until([&] {
    return rt.run(ask(rt.io(), holder, "select count(*) >= 7 from pg_locks where not granted")) ==
           "t";
  });
  clock->advance(1s);
  CHECK(hurried.result().status() == bh::Status::timed_out);
  rt.run(ask(rt.io(), holder, "select pg_advisory_unlock(1)"));
  for (auto& waiter : waiters) CHECK(waiter.get() == "through");
}

}  // namespace
#else
TEST_CASE("libpq against PostgreSQL") { test::skip("this build has no libpq"); }
#endif
