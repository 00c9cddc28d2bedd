#include "bench/harness/host.hpp"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <sstream>

#include "runtime/base/small_file.hpp"

namespace bulkhead::detail {
namespace {

template <class T>
T first_value_in(const std::string& path) {
  T value{};
  std::istringstream(read_small_file(path)) >> value;
  return value;
}

std::string cpuinfo_field(std::string_view key) {
  std::istringstream cpuinfo(read_small_file("/proc/cpuinfo"));
  for (std::string line; std::getline(cpuinfo, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with(key) && colon != std::string::npos) return line.substr(colon + 2);
  }
  return {};
}

/// Of a mask written as comma-separated hexadecimal words.
int count_cpus(const std::string& mask) {
  std::istringstream words(mask);
  int cpus = 0;
  for (std::uint32_t word = 0; words >> std::hex >> word; words.ignore()) {
    cpus += std::popcount(word);
  }
  return cpus;
}

std::vector<HostCache> caches_of(const std::string& cpu) {
  std::vector<HostCache> caches;
  for (int index = 0;; ++index) {
    const std::string cache = cpu + "/cache/index" + std::to_string(index);
    const auto type = first_value_in<std::string>(cache + "/type");
    if (type.empty()) return caches;
    caches.push_back({type, first_value_in<int>(cache + "/level"),
                      first_value_in<std::int64_t>(cache + "/size") * 1024,
                      count_cpus(first_value_in<std::string>(cache + "/shared_cpu_map"))});
  }
}

std::string utc_now() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> text{};
  return {text.data(),
          std::strftime(text.data(), text.size(), "%FT%T+00:00", gmtime_r(&now, &parts))};
}

}  // namespace

Host describe_host() {
  const std::string cpu0 = "/sys/devices/system/cpu/cpu0";
  utsname system{};
  uname(&system);
  std::error_code ignored;
  std::vector<double> load(3);
  load.resize(static_cast<std::size_t>(std::max(getloadavg(load.data(), 3), 0)));
  const std::string model = cpuinfo_field("model name");
  return {.date = utc_now(),
          .name = system.nodename,
          .executable = std::filesystem::read_symlink("/proc/self/exe", ignored),
          .cpu_model = model.empty() ? "CPU part " + cpuinfo_field("CPU part") : model,
          .kernel = system.release,
          .architecture = system.machine,
          .governor = first_value_in<std::string>(cpu0 + "/cpufreq/scaling_governor"),
          .cpus = sysconf(_SC_NPROCESSORS_ONLN),
          .cpu_mhz = std::strtod(cpuinfo_field("cpu MHz").c_str(), nullptr),
          .caches = caches_of(cpu0),
          .load_average = load};
}

}  // namespace bulkhead::detail
