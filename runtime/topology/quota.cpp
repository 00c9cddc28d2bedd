#include "runtime/topology/quota.hpp"

#include <algorithm>
#include <charconv>
#include <string_view>

#include "runtime/base/small_file.hpp"

namespace bulkhead::detail {
namespace {

namespace fs = std::filesystem;

/// Removes and returns `text` up to the next `separator`.
std::string_view next(std::string_view& text, char separator) {
  const std::string_view field = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(field.size() + 1, text.size()));
  return field;
}

bool names_cpu(std::string_view controllers) {
  while (!controllers.empty()) {
    if (next(controllers, ',') == "cpu") return true;
  }
  return false;
}

/// mountinfo writes a space in a path as \040.
std::string unescaped(std::string_view field) {
  std::string path(next(field, '\\'));
  while (field.size() >= 3) {
    const int byte = (field[0] - '0') * 64 + (field[1] - '0') * 8 + (field[2] - '0');
    field.remove_prefix(3);
    path.append(1, static_cast<char>(byte)).append(next(field, '\\'));
  }
  return path;
}

/// 0 for "max", for -1 and for anything else that is not a positive number.
double microseconds(std::string_view text) {
  text = next(text, '\n');
  unsigned long long value = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), value);
  return parsed.ptr == text.data() + text.size() ? static_cast<double>(value) : 0;
}

/// Empty if it is not there. If it is there but cannot be read, `is_certain` is cleared too.
std::string contents_of(const fs::path& path, bool& is_certain) {
  const OwnedFd file = open_to_read(path.c_str());
  if (!file && errno == ENOENT) return {};
  const std::optional<std::string> text = read_rest(file);
  is_certain &= text.has_value();
  return text.value_or("");
}

std::optional<double> limit_of(const fs::path& folder, bool v2, bool& is_certain) {
  const std::string text = contents_of(folder / (v2 ? "cpu.max" : "cpu.cfs_quota_us"), is_certain);
  std::string_view rest = text;
  const double quota = microseconds(next(rest, ' '));
  if (quota == 0) return std::nullopt;
  const double period =
      v2 ? microseconds(rest) : microseconds(contents_of(folder / "cpu.cfs_period_us", is_certain));
  if (period == 0) return std::nullopt;
  return quota / period;
}

}  // namespace

QuotaReader::QuotaReader(const fs::path& process) : membership_(process / "cgroup") {
  const std::string table = read_small_file(process / "mountinfo");
  for (std::string_view lines = table; !lines.empty();) {
    // id parent device root mount-point options [tags...] - type source super-options
    std::string_view line = next(lines, '\n');
    for (int skipped = 0; skipped < 3; ++skipped) next(line, ' ');
    const std::string_view cgroup = next(line, ' ');
    const std::string_view folder = next(line, ' ');
    while (!line.empty() && next(line, ' ') != "-") {
    }
    const std::string_view type = next(line, ' ');
    next(line, ' ');
    if (type == "cgroup2" || (type == "cgroup" && names_cpu(line))) {
      mounts_.push_back({type == "cgroup2", unescaped(cgroup), unescaped(folder)});
    }
  }
}

std::optional<double> QuotaReader::read() const {
  const std::optional<CpuLimit> limit = tightest();
  return limit ? std::optional(limit->cpus) : std::nullopt;
}

std::optional<double> QuotaReader::read_or(std::optional<double> otherwise) const {
  bool is_certain = true;
  const std::optional<CpuLimit> limit = tightest(is_certain);
  if (!is_certain) return otherwise;
  return limit ? std::optional(limit->cpus) : std::nullopt;
}

std::optional<CpuLimit> QuotaReader::tightest() const {
  bool unused = true;
  return tightest(unused);
}

std::optional<CpuLimit> QuotaReader::tightest(bool& is_certain) const {
  std::optional<CpuLimit> least;
  const auto tighten = [&](const fs::path& folder, bool v2) {
    const std::optional<double> cpus = limit_of(folder, v2, is_certain);
    if (cpus && (!least || *cpus < least->cpus)) least = CpuLimit{*cpus, folder};
  };
  const std::string table = read_small_file(membership_);
  is_certain = !table.empty();
  for (std::string_view lines = table; !lines.empty();) {
    // hierarchy:controllers:cgroup, where v2 names no controllers
    std::string_view line = next(lines, '\n');
    next(line, ':');
    const std::string_view controllers = next(line, ':');
    for (const Mount& mount : mounts_) {
      if (mount.v2 ? !controllers.empty() : !names_cpu(controllers)) continue;
      const fs::path below = fs::path(line).lexically_relative(mount.cgroup);
      if (below.empty() || *below.begin() == "..") continue;  // This mount shows another branch.
      fs::path folder = mount.folder;
      tighten(folder, mount.v2);
      if (below == ".") continue;
      for (const fs::path& child : below) tighten(folder /= child, mount.v2);
    }
  }
  return least;
}

std::optional<CpuLimit> tightest_cpu_limit() { return QuotaReader().tightest(); }

}  // namespace bulkhead::detail
