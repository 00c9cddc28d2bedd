#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

#include "bench/suite/suite.hpp"

namespace suite {

/// The file or folder of this name in the cache. If it is not there, `make` is given a path to
/// fill, which gets the name only once it is whole and on disk.
std::filesystem::path generated(const Setup& setup, const std::string& name,
                                const std::function<void(const std::filesystem::path&)>& make);

/// Writes a file whose 64-bit word number i is `mix(seed + i)`.
void write_random(const std::filesystem::path& path, std::uint64_t size, std::uint64_t seed);

/// Drops a file's data from the page cache, which needs no privilege.
void evict(const std::filesystem::path& path);

}  // namespace suite
