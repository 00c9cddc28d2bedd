#pragma once

#include <link.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <span>
#include <string_view>

namespace bulkhead::detail {

/// The TLS segments of the loaded modules, with the most that aligning them can waste.
inline std::size_t tls_segments_size() noexcept {
  struct Sum {
    std::size_t bytes = 0;
    std::size_t alignment = 0;
  } total;
  const auto add_module = [](dl_phdr_info* info, std::size_t, void* argument) {
    Sum& sum = *static_cast<Sum*>(argument);
    for (const auto& segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
      if (segment.p_type != PT_TLS) continue;
      sum.bytes += segment.p_memsz + segment.p_align;
      sum.alignment = std::max<std::size_t>(sum.alignment, segment.p_align);
    }
    return 0;
  };
  dl_iterate_phdr(add_module, &total);
  // glibc rounds the block's size twice, the stack's size, and the thread descriptor's address.
  return total.bytes + 4 * total.alignment;
}

/// The static TLS that the user has told glibc to reserve for modules that are loaded later.
inline std::size_t tuned_tls_surplus() noexcept {
  constexpr std::string_view key = "glibc.rtld.optional_static_tls=";
  const char* tunables = secure_getenv("GLIBC_TUNABLES");
  if (tunables == nullptr) return 0;
  const std::size_t at = std::string_view(tunables).rfind(key);
  return at == std::string_view::npos ? 0 : std::strtoul(tunables + at + key.size(), nullptr, 0);
}

/// No less than what glibc takes out of each thread's stack, which is fixed when the process
/// starts.
inline std::size_t static_tls_bound() noexcept {
  constexpr std::size_t descriptor_and_default_surplus = std::size_t{16} << 10;
  static const std::size_t bound =
      tls_segments_size() + tuned_tls_surplus() + descriptor_and_default_surplus;
  return bound;
}

}  // namespace bulkhead::detail
