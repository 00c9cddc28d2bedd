#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/owned_fd.hpp"

namespace suite {

using bulkhead::detail::OwnedFd;

/// Returns once every other thread of this process sleeps, so that no side's spinning takes time
/// from the next.
void settle();

/// What the other threads of this process have used so far.
std::chrono::duration<double, std::nano> others_cpu_time();

double resident_bytes();
double peak_resident_bytes();

bool is_installed(std::string_view program);

/// Runs a program and returns its standard output. Throws, with its standard error, if it fails.
std::string output_of(const std::vector<std::string>& command);

/// Throws `errno` if `result` is negative, and otherwise returns it.
int checked(long result, const std::string& what);

/// For reading.
OwnedFd open_file(const std::string& path, int flags = 0);
/// A blocking socket of this `type`, whose receives give up after ten seconds.
OwnedFd connect_on_loopback(int type, std::uint16_t port);

}  // namespace suite
