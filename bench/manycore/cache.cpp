#include "bench/manycore/cache.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "bench/manycore/fibres.hpp"

namespace manycore {
namespace {

constexpr std::uintptr_t line_bytes = 64;

/// Not std::bitset, whose code the linker might take from an instrumented object.
class FibreSet {
 public:
  bool contains(int id) const noexcept { return (words_[id / 64] >> (id % 64) & 1) != 0; }

  void insert(int id) noexcept { words_[id / 64] |= std::uint64_t{1} << (id % 64); }

  int size() const noexcept {
    int count = 0;
    for (const std::uint64_t word : words_) count += std::popcount(word);
    return count;
  }

 private:
  std::uint64_t words_[(max_fibres + 63) / 64] = {};
};

struct Line {
  std::uintptr_t number = 0;  // Its address over its size. Zero marks a free slot.
  FibreSet holders;
  bool is_exclusive = false;  // Its one holder may write.
  Time queue_ends = 0;        // When the last of the queued writers gets it.
  Traffic traffic;
  FibreSet writers;
};

/// One instruction's traffic on one line.
struct Site {
  const Line* line = nullptr;
  CodeAddress at = 0;
  Traffic traffic;
};

/// The slots of an open hash table, and a list of those with something to report. It is static,
/// because allocating would disturb the heap under measurement.
template <class T, std::size_t slot_count>
struct Table {
  static constexpr std::size_t capacity = slot_count / 4 * 3;

  T& slot(std::uint64_t hash) noexcept { return reinterpret_cast<T*>(slots)[hash % slot_count]; }
  void list(T& entry) noexcept { list_entries[list_size++] = &entry; }
  std::span<T*> listed() noexcept { return {list_entries, list_size}; }

  alignas(T) std::byte slots[slot_count * sizeof(T)];  // All zeroes is an empty `T`.
  T* list_entries[capacity];
  std::size_t list_size;
};

// These have no constructors, since the hooks already run in static constructors.
Table<Line, std::size_t{1} << 20> lines;
Table<Site, std::size_t{1} << 19> sites;
std::size_t lines_in_use = 0;

/// A line that nobody has touched is the caller's, for free.
Line& line_at(const volatile void* address) noexcept {
  const std::uintptr_t number = reinterpret_cast<std::uintptr_t>(address) / line_bytes;
  // The lines of a page stay together, to spare the host's own cache.
  for (std::uint64_t hash = number + number / 64 * 0x9E3779B1 * 64;; hash += 4099) {
    Line& line = lines.slot(hash);
    if (line.number == number) return line;
    if (line.number != 0) continue;
    if (++lines_in_use > lines.capacity) give_up("it has touched too many cache lines");
    line.number = number;
    line.holders.insert(self().id);
    line.is_exclusive = true;
    return line;
  }
}

/// Null once the table is full, which costs the report some names but no counts.
Site* site_of(const Line& line, CodeAddress at) noexcept {
  for (std::uint64_t hash = (line.number * 0x9E3779B97F4A7C15 + at * 0xC2B2AE3D27D4EB4F) >> 40;;
       ++hash) {
    Site& site = sites.slot(hash);
    if (site.line == &line && site.at == at) return &site;
    if (site.line != nullptr) continue;
    if (sites.list_size == sites.capacity) return nullptr;
    site.line = &line;
    site.at = at;
    sites.list(site);
    return &site;
  }
}

void add(Traffic& sum, const Traffic& more) noexcept {
  sum.writes += more.writes;
  sum.reads += more.reads;
  sum.delay += more.delay;
}

void count_transfer(Line& line, CodeAddress at, const Traffic& transfer) noexcept {
  if (line.traffic.writes + line.traffic.reads == 0) lines.list(line);
  add(line.traffic, transfer);
  if (Site* site = site_of(line, at)) add(site->traffic, transfer);
}

[[gnu::noinline]] void fetch_to_read(Line& line, CodeAddress at) noexcept {
  wait_for_turn();
  Fibre& reader = self();
  const Time delay = std::max(reader.now + cost::transfer, line.queue_ends) - reader.now;
  count_transfer(line, at, {.reads = 1, .delay = delay});
  spend(delay);
  line.holders.insert(reader.id);
  line.is_exclusive = false;
}

[[gnu::noinline]] void fetch_to_write(Line& line, Access access, CodeAddress at) noexcept {
  wait_for_turn();
  Fibre& writer = self();
  line.queue_ends = std::max(writer.now, line.queue_ends) + cost::transfer;
  const Time delay = line.queue_ends - writer.now;
  count_transfer(line, at, {.writes = 1, .delay = delay});
  line.writers.insert(writer.id);
  if (access == Access::locked) {
    spend(delay);
  } else {
    writer.stores_land = std::max(writer.stores_land, line.queue_ends);
  }
  line.holders = {};
  line.holders.insert(writer.id);
  line.is_exclusive = true;
}

[[gnu::always_inline]] inline void charge_instruction(Access access) noexcept {
  if (access == Access::locked) return charge_fence();
  self().now += cost::access;
}

[[gnu::always_inline]] inline void obtain(Access access, Line& line, CodeAddress at) noexcept {
  const bool is_held = line.holders.contains(self().id);
  if (access == Access::read) {
    if (!is_held) fetch_to_read(line, at);
  } else if (!is_held || !line.is_exclusive) {
    fetch_to_write(line, access, at);
  }
}

/// The entries whose `field` is not zero, the largest first.
template <class T>
std::vector<const T*> ranked(std::vector<const T*> entries, std::uint64_t Traffic::* field) {
  std::erase_if(entries, [&](const T* entry) { return entry->traffic.*field == 0; });
  std::ranges::sort(entries,
                    [&](const T* a, const T* b) { return a->traffic.*field > b->traffic.*field; });
  return entries;
}

HotLine describe(const Line& line) {
  std::vector<const Site*> own;
  for (const Site* site : sites.listed()) {
    if (site->line == &line) own.push_back(site);
  }
  HotLine hot{.traffic = line.traffic, .writers = line.writers.size()};
  const auto writes = ranked(own, &Traffic::writes);
  for (std::size_t i = 0; i < writes.size() && i < hot.written_at.size(); ++i) {
    hot.written_at[i] = writes[i]->at;
  }
  if (const auto reads = ranked(own, &Traffic::reads); !reads.empty()) hot.read_at = reads[0]->at;
  return hot;
}

void find_hottest(std::span<HotLine> hottest) {
  const auto found = ranked<Line>({lines.listed().begin(), lines.listed().end()}, &Traffic::writes);
  for (std::size_t i = 0; i < found.size() && i < hottest.size(); ++i) {
    hottest[i] = describe(*found[i]);
  }
}

void find_slowest(std::span<SlowAccess> slowest) {
  std::map<CodeAddress, Site> sums;
  for (const Site* site : sites.listed()) {
    Site& sum = sums[site->at];
    sum.at = site->at;
    add(sum.traffic, site->traffic);
  }
  std::vector<const Site*> all;
  all.reserve(sums.size());
  for (const auto& [at, sum] : sums) all.push_back(&sum);
  const auto found = ranked(all, &Traffic::delay);
  for (std::size_t i = 0; i < found.size() && i < slowest.size(); ++i) {
    slowest[i] = {found[i]->traffic, found[i]->at};
  }
}

}  // namespace

void charge_plain(Access access, const volatile void* address, CodeAddress at) noexcept {
  charge_instruction(access);
  obtain(access, line_at(address), at);
}

void charge_atomic(Access access, const volatile void* address, CodeAddress at) noexcept {
  charge_instruction(access);
  wait_for_turn(access == Access::read ? allowed_lead : 0);
  obtain(access, line_at(address), at);
}

void charge_range(Access access, const void* start, std::size_t bytes, CodeAddress at) noexcept {
  if (bytes == 0) return;
  const auto first = reinterpret_cast<std::uintptr_t>(start);
  for (auto line = first - first % line_bytes; line < first + bytes; line += line_bytes) {
    charge_plain(access, reinterpret_cast<const void*>(line), at);
  }
}

void charge_fence() noexcept {
  Fibre& fibre = self();
  fibre.now = std::max(fibre.now, fibre.stores_land) + cost::locked;
}

void reset_cache_counts() noexcept {
  for (Line* line : lines.listed()) {
    line->traffic = {};
    line->writers = {};
  }
  for (Site* site : sites.listed()) *site = {};
  lines.list_size = sites.list_size = 0;
}

CacheCounts cache_counts() noexcept {
  CacheCounts counts;
  for (const Line* line : lines.listed()) add(counts.total, line->traffic);
  find_hottest(counts.hottest);
  find_slowest(counts.slowest);
  return counts;
}

}  // namespace manycore
