#include "tools/admin/config.hpp"

#include <sys/stat.h>

#include <atomic>
#include <bulkhead/admin.hpp>
#include <random>
#include <set>

#include "runtime/base/small_file.hpp"
#include "tests/admin/support.hpp"
#include "tests/support/runtime.hpp"
#include "tests/support/seed.hpp"
#include "tools/admin/names.hpp"

namespace {

bh::Config on_two_nodes() {
  static const auto machine =
      std::make_shared<bh::Machine>(bh::Machine::from_description("pack:2 numa:1 core:4 pu:1"));
  return {.machine = machine};
}

std::string line_of(const auto& pool) {
  std::string text = pool.name;
  for (const bh::Setting& setting : bh::settings_of(pool)) {
    text += ' ' + setting.key + '=' + setting.value;
  }
  return text;
}

std::string pools_of(const bh::Config& config) {
  std::string text;
  for (const auto& pool : config.cpu) text += line_of(pool) + '\n';
  for (const auto& pool : config.io) text += line_of(pool) + '\n';
  for (const auto& pool : config.blocking) text += line_of(pool) + '\n';
  return text;
}

std::string refusal_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const bh::UsageError& error) {
    return error.what();
  }
  return "accepted";
}

std::string refusal_of_text(std::string_view toml) {
  return refusal_of([&] { bh::parse_config(toml, on_two_nodes(), "a.toml"); });
}

std::string version_1() { return bh::detail::read_small_file(VERSION_1_FILE); }

}  // namespace

TEST_CASE("a file of version 1 gives every setting") {
  const bh::Config config = bh::ConfigFile(VERSION_1_FILE, on_two_nodes()).load();
  CHECK(pools_of(config) ==
        "score workers=3 capacity=1024 max_active=99 when_full=drop_oldest max_wait=1500ms "
        "cpus=[1, 2, 3] nodes=[0] nice=2 stack_size=1048576 smt=false pin=cpu idle_spin=20us\n"
        "disk threads=2 depth=64 backend=fallback cpus=[4] nodes=[1] nice=default "
        "stack_size=262144\n"
        "db min_threads=2 max_threads=16 capacity=200 max_active=300 when_full=reject "
        "max_wait=never keep_alive=30s prestart=true growth=when_queue_is_full cpus=[5, 6] "
        "nodes=[1] nice=5 stack_size=524288\n");
  CHECK(config.io_cores == 1);
  CHECK(config.strict);
  CHECK(config.watch.stall_after == bh::Duration(250ms));
  CHECK(config.watch.warning_level == 0.5);
  CHECK(config.watch.alarm_level == 1);
  CHECK(config.watch.repeat_after == bh::Duration(2min));
  CHECK(config.watch.log_start);
  CHECK(config.watch.log_every == bh::Duration(1h));
}

TEST_CASE("CRLF and a byte-order mark change nothing") {
  std::string saved = "\xef\xbb\xbf";
  for (const char c : version_1()) saved += c == '\n' ? "\r\n" : std::string(1, c);
  CHECK(pools_of(bh::parse_config(saved, on_two_nodes())) ==
        pools_of(bh::parse_config(version_1(), on_two_nodes())));
  CHECK_HAS(refusal_of_text("\xef\xbb\xbf[[cpu]]\r\n\r\nworkers = -1\r\n"), "a.toml:3: ");
}

TEST_CASE("a list that is left out keeps its default pool, and an empty one has none") {
  CHECK(pools_of(bh::parse_config("")) == pools_of({}));
  CHECK(pools_of(bh::parse_config("io = []\n[[cpu]]\nworkers = 1")) ==
        pools_of({.cpu = {{.workers = 1}}, .io = {}}));
}

TEST_CASE("a refusal gives the file, the line and the way out") {
  const std::vector<std::array<std::string_view, 3>> cases{
      {"[[cpu]]\nwrokers = 2", "a.toml:2: ", R"(the nearest is "workers")"},
      {"[[cpu]]\nspin = 2", "a.toml:2: ", R"(the nearest is "idle_spin")"},
      {"[[blocking]]\n\nMaxThreads = 2", "a.toml:3: ", R"(the nearest is "max_threads")"},
      {"\n[[blocknig]]", "a.toml:2: ", R"(the nearest is "blocking")"},
      {"[watch]\nstall = 1", "a.toml:2: ", R"(the nearest is "stall_after")"},
      {"[[io]]\nstrict = true", "a.toml:2: ", "above the first"},
      {"[cpu]\nworkers = 1", "a.toml:1: ", "[[cpu]]"},
      {"[[cpu]]\nworkers = \"4\"", "a.toml:2: ", "without quotes"},
      {"[[cpu]]\nworkers = 2.5", "a.toml:2: ", "a whole number"},
      {"[[cpu]]\nidle_spin = 50", "a.toml:2: ", "250ms"},
      {"[[cpu]]\nmax_wait = \"1,5s\"", "a.toml:2: ", "250ms"},
      {"[[cpu]]\nnice = 4294967296", "a.toml:2: ", "from -20 to 19"},
      {"[[cpu]]\nwhen_full = \"rejct\"", "a.toml:2: ", R"(the nearest is "reject")"},
      {"[[cpu]]\nwhen_full = \"hand_over\"", "a.toml:2: ", "no handler"},
      {"[[cpu]]\ncpus = [1,\n\"2\"]", "a.toml:3: ", "[2, 3]"},
      {"[[cpu]]\nwhen_full = reject", "a.toml:2: ", "when_full = reject"},
      {"[[cpu]]\nworkers = 1\nworkers = 2", "a.toml:3: ", "not TOML"},
      {"alien = 1\nversion = 2", "a.toml:2: ", "reads version 1"},
      {"\xff\xfe[", "a.toml:1: ", "UTF-16"},
      // The core's own checks.
      {"[[io]]\n[[io]]\nname = \"b\"\ndepth = 0", "a.toml:4: ", "from 1 to 8192"},
      {"[[blocking]]\nmax_threads = 2\nmin_threads = 3", "a.toml:3: ", "from 0 to 2"},
      {"[[cpu]]\nname = \"a\"\n[[cpu]]\nname = \"a\"", "a.toml:4: ", "used twice"},
      {"[[cpu]]\n[[cpu]]", "a.toml:2: ", "used twice"},
      {"[[cpu]]\nname = \"\"", "a.toml:2: ", "0 bytes long"},
      {"[[cpu]]\nworkers = 1\ncpus = [99]", "a.toml:3: ", "99"},
      {"io = []\nio_cores = 50", "a.toml:2: ", "can be spared"},
      {"[watch]\n\nalarm_level = 90", "a.toml:3: ", "1 or less"},
      {"[watch]\nalarm_level = 0.1", "a.toml:2: ", "warning_level"},
      {"[watch]\nwarning_level = nan", "a.toml:2: ", "warning_level"},
  };
  for (const auto& [toml, place, hint] : cases) {
    CAPTURE(std::string(toml));
    CHECK_HAS(refusal_of_text(toml), place);
    CHECK_HAS(refusal_of_text(toml), hint);
  }
}

TEST_CASE("what is no small regular file is refused at once") {
  const test::Folder folder;
  const auto load = [](const std::string& path) {
    return refusal_of([&] { bh::ConfigFile(path).load(); });
  };
  REQUIRE(mkfifo((folder.path() + "/pipe").c_str(), 0600) == 0);
  CHECK_HAS(load(folder.path() + "/pipe"), "not a regular file");
  CHECK_HAS(load(folder.path()), "not a regular file");
  CHECK_HAS(load(folder.path() + "/none"), "/none: cannot read the file: No such file");
  CHECK(load(folder.write("full", std::string(bh::max_config_bytes, '\n'))) == "accepted");
  CHECK_HAS(load(folder.write("over", std::string(bh::max_config_bytes + 1, '\n'))), "limit");

  std::string deep;
  while (deep.size() + 8 < bh::max_config_bytes) deep += "a.";
  CHECK_HAS(refusal_of_text(deep + "a = 1"), "over 4096 dots");
  CHECK_HAS(refusal_of_text(deep.substr(0, 8192) + "a = 1"), "a.toml:1: there is no key");
}

TEST_CASE("a damaged file is read or refused, in one printable line") {
  std::mt19937_64 random(test::seed());
  CHECK(refusal_of_text("[=]").starts_with("a.toml"));
  const std::string clean = version_1();
  for (int round = 0; round < 500; ++round) {
    std::string text = clean;
    constexpr std::string_view letters = "[]{}=\"'.,#\n\r\t -_09az\\\x1b\xff";
    for (std::size_t edits = 1 + random() % 3; edits > 0; --edits) {
      text.replace(random() % text.size(), random() % 3, random() % 3,
                   letters[random() % letters.size()]);
    }
    const std::string result = refusal_of_text(text);
    CAPTURE(text);
    CHECK_MESSAGE((result == "accepted" || result.starts_with("a.toml")), result);
    CHECK(bh::detail::printable(result) == result);
  }
}

TEST_CASE("what a file cannot hold stays, through a load and a reload") {
  const test::Folder folder;
  std::atomic<int> from_base{0}, added_later{0};
  bh::Config base{.blocking = {{.name = "db",
                                .capacity = 7,
                                .when_full = [](bh::UnstartedJob&&) {},
                                .hooks = {.before_job = [&](std::string_view) { ++from_base; }}}},
                  .log = [](std::string_view) {},
                  .watch = {.on_alert = [](const bh::Alert&) {}}};
  const std::string head = "[watch]\nstall_after = '9s'\n[[blocking]]\nname = 'db'\n";
  const bh::ConfigFile file(folder.write("a.toml", head + "max_threads = 2"), base);
  bh::Config config = file.load();
  CHECK(config.log);
  CHECK(config.watch.on_alert);
  config.cpu[0].hooks.before_job = [&](std::string_view) { ++added_later; };
  config.cpu[0].when_full = [](bh::UnstartedJob&&) {};
  bh::Runtime runtime(config);

  folder.write("a.toml", head + "max_threads = 3");
  CHECK(file.reload(runtime).size() == 1);
  runtime.blocking().run([] {});
  runtime.run([] {});
  CHECK(from_base == 1);
  CHECK(added_later == 1);
  CHECK(runtime.blocking().config().capacity == 7);
  CHECK(runtime.blocking().config().when_full == base.blocking[0].when_full);
  CHECK(runtime.cpu().config().when_full == config.cpu[0].when_full);
}

TEST_CASE("a reload gives what a restart would, or is refused by name and changes nothing") {
  const test::Folder folder;
  const bh::ConfigFile file(folder.write("a.toml", "[[cpu]]\ncapacity = 5\nmax_active = 6"));
  bh::Runtime runtime(file.load());
  const std::string before = pools_of(runtime.config());
  const std::string good = "[[cpu]]\ncapacity = 9\n";
  for (const auto& [toml, why] : std::vector<std::pair<std::string, std::string>>{
           {good + "[[io]]\ndepth = 0", "a.toml:4: pool \"io\": depth is 0"},
           {good + "[[blocking]]\nnice = 7", "a.toml:4: pool \"blocking\": a change to nice"},
           {good + "stack_size = '1MiB'", "a.toml:3: pool \"cpu\": a change to stack_size"},
           {good + "[watch]\nstall_after = '3s'", "a.toml:4: a change to stall_after"},
           {good + "[[io]]\nname = 'new'", R"(from ["io"] to ["new"])"},
           {"strict = true\n" + good, "a.toml:1: a change to strict"},
           {"io_cores = 0\n" + good, "a.toml:1: a change to io_cores"}}) {
    folder.write("a.toml", toml);
    CHECK_HAS(refusal_of([&] { file.reload(runtime); }), why);
    CHECK(pools_of(runtime.config()) == before);
  }
  folder.write("a.toml", good);
  CHECK(file.reload(runtime).size() == 2);
  CHECK(pools_of(runtime.config()) == pools_of(file.load()));
  CHECK(file.reload(runtime).empty());
}

TEST_CASE("a pool takes back each setting in the form in which it gives it") {
  using bh::detail::admin::change_pool;
  bh::Runtime runtime;
  const bh::Config config = runtime.config();
  CHECK(change_pool(runtime, "cpu", bh::settings_of(config.cpu[0])).empty());
  CHECK(change_pool(runtime, "io", bh::settings_of(config.io[0])).empty());
  CHECK(change_pool(runtime, "blocking", bh::settings_of(config.blocking[0])).empty());

  CHECK(change_pool(runtime, "cpu", {{"max_wait", "1.5s"}, {"when_full", "reject"}}).size() == 2);
  CHECK(runtime.cpu().config().max_wait == bh::Duration(1500ms));
  CHECK(runtime.config().cpu[0].workers == 0);
  for (const bh::Setting& bad : std::vector<bh::Setting>{{"workers", "many"},
                                                         {"workers", "1\nsmt = false"},
                                                         {"nice", "3"},
                                                         {"name", "b"},
                                                         {"capacity", "2"},
                                                         {"max_active", "0"}}) {
    CHECK(refusal_of([&] { change_pool(runtime, "cpu", {{"capacity", "1"}, bad}); }) != "accepted");
    CHECK(runtime.cpu().config().capacity == 65536);
  }
}

TEST_CASE("different names stay different, and printable, when escaped") {
  const std::vector<std::string> pieces{"\\", "x", "85", "\x85", "\xc2", "\n", "0a", "other", "é"};
  std::set<std::string> names, labels;
  std::mt19937_64 random(test::seed());
  for (int round = 0; round < 20000; ++round) {
    std::string name;
    for (std::size_t length = random() % 5; length > 0; --length) {
      name += pieces[random() % pieces.size()];
    }
    names.insert(name);
    labels.insert(bh::detail::admin::escaped(name));
  }
  CHECK(labels.size() == names.size());
  CHECK(!labels.contains(std::string(bh::detail::admin::other_job_names)));
  CHECK(
      std::ranges::all_of(labels, [](auto& text) { return bh::detail::printable(text) == text; }));
}
