#include "runtime/topology/quota.hpp"

#include "tests/topology/support.hpp"

namespace {

/// A stand-in for /proc/self, with a cgroup tree mounted at "c g".
struct Tree : test::TempFolder {
  void mount(const std::string& cgroup, const std::string& type, const std::string& options) {
    write("mountinfo", "21 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n30 21 0:26 " + cgroup + " " +
                           path.string() + "/c\\040g rw shared:4 master:1 - " + type + " none " +
                           options + "\n");
  }
  double quota() const { return bh::detail::QuotaReader(path).read().value_or(-1); }
};

TEST_CASE_FIXTURE(Tree, "a cgroup v2 quota is read, and anything malformed is no quota") {
  mount("/", "cgroup2", "rw");
  write("cgroup", "0::/app\n");
  const bh::detail::QuotaReader reader(path);
  const auto with = [&](const char* text) {
    write("c g/app/cpu.max", text);
    return reader.read().value_or(-1);
  };
  CHECK(with("50000 100000\n") == 0.5);
  CHECK(with("150000 100000\n") == 1.5);
  for (const char* text : {"max 100000\n", "", "garbage", "5x 100000", "50000", "50000 0", "0 1000",
                           "-5 10", "99999999999999999999999 100000"}) {
    CAPTURE(std::string(text));
    CHECK(with(text) == -1);
  }
}

TEST_CASE_FIXTURE(Tree, "a quota that cannot be read is not taken for none") {
  mount("/", "cgroup2", "rw");
  const bh::detail::QuotaReader reader(path);
  CHECK(reader.read_or(3) == 3);
  write("cgroup", "0::/app\n");
  CHECK_FALSE(reader.read_or(3).has_value());
  write("c g/app/cpu.max/is-a-folder", "");
  CHECK(reader.read_or(3) == 3);
}

TEST_CASE_FIXTURE(Tree, "the tightest of a cgroup and its parents counts") {
  mount("/", "cgroup2", "rw");
  write("cgroup", "0::/pod/a:b/leaf\n");
  write("c g/pod/a:b/leaf/cpu.max", "400000 100000\n");
  write("c g/pod/a:b/cpu.max", "max 100000\n");
  write("c g/other/cpu.max", "1000 100000\n");
  CHECK(quota() == 4);
  write("c g/pod/cpu.max", "100000 50000\n");
  CHECK(quota() == 2);
  write("c g/cpu.max", "100000 100000\n");
  CHECK(quota() == 1);
}

TEST_CASE_FIXTURE(Tree, "a cgroup v1 quota comes from the cpu controller alone") {
  mount("/", "cgroup", "rw,cpu,cpuacct");
  write("cgroup", "4:cpuset:/decoy\n3:cpu,cpuacct:/pod/app\n0::/decoy\n");
  for (const std::string folder : {"c g/decoy", "c g/pod", "c g/pod/app"}) {
    write(folder + "/cpu.cfs_period_us", "100000\n");
    write(folder + "/cpu.cfs_quota_us", "-1\n");
  }
  write("c g/decoy/cpu.cfs_quota_us", "1000\n");
  CHECK(quota() == -1);
  write("c g/pod/app/cpu.cfs_quota_us", "150000\n");
  CHECK(quota() == 1.5);
  write("c g/pod/cpu.cfs_quota_us", "50000\n");
  CHECK(quota() == 0.5);
}

TEST_CASE_FIXTURE(Tree, "a container's mount of its own cgroup is followed, and no other") {
  mount("/docker/1f", "cgroup2", "rw");
  write("c g/cpu.max", "200000 100000\n");
  write("cgroup", "0::/docker/1f\n");
  CHECK(quota() == 2);
  write("cgroup", "0::/docker/1f2\n");
  CHECK(quota() == -1);
}

TEST_CASE_FIXTURE(Tree, "without /proc there is no quota") { CHECK(quota() == -1); }

}  // namespace
