#include "bench/suite/inputs.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <vector>

#include "bench/suite/system.hpp"
#include "runtime/base/text.hpp"

namespace suite {

namespace fs = std::filesystem;

fs::path generated(const Setup& setup, const std::string& name,
                   const std::function<void(const fs::path&)>& make) {
  fs::create_directories(setup.cache);
  const OwnedFd cache = open_file(setup.cache, O_DIRECTORY);
  checked(flock(cache.get(), LOCK_EX), "lock " + setup.cache.string());
  fs::path whole = fs::absolute(setup.cache / name);
  if (fs::exists(whole)) return whole;

  std::cerr << "Generating " << bh::detail::printable(whole.string()) << '\n';
  const fs::path partial = whole.string() + ".partial";
  fs::remove_all(partial);
  make(partial);
  // Writing back would disturb the measurements, and dirty pages cannot be evicted.
  if (setup.size != Size::tiny) checked(syncfs(cache.get()), "sync " + setup.cache.string());
  fs::rename(partial, whole);
  return whole;
}

void write_random(const fs::path& path, std::uint64_t size, std::uint64_t seed) {
  std::ofstream file(path, std::ios::binary);
  std::vector<std::uint64_t> words(std::min<std::uint64_t>(size / 8 + 1, 1 << 16));
  while (size != 0) {
    for (std::uint64_t& word : words) word = mix(seed++);
    const std::uint64_t bytes = std::min<std::uint64_t>(size, 8 * words.size());
    file.write(reinterpret_cast<const char*>(words.data()), static_cast<std::streamsize>(bytes));
    size -= bytes;
  }
  checked(file.flush() ? 0 : -1, "write " + path.string());
}

void evict(const fs::path& path) {
  const int error = posix_fadvise(open_file(path).get(), 0, 0, POSIX_FADV_DONTNEED);
  if (error != 0) throw fs::filesystem_error("evict", path, {error, std::generic_category()});
}

}  // namespace suite
