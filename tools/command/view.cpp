#include "tools/command/view.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "tools/admin/names.hpp"
#include "tools/command/interval.hpp"

namespace bulkhead::detail::command {
namespace {

constexpr std::size_t longest_history = 120;

/// Of the threads; in an IO pool, of the rings' slots if that is more.
double busy_share(const Interval& pool) {
  double share =
      ratio(pool.per_second(pool.busy.count()), static_cast<double>(pool.after.max_threads));
  if (pool.after.kind == PoolKind::io) {
    share = std::max(share, ratio(pool.per_second(Seconds(pool.timing.run.total).count()),
                                  static_cast<double>(pool.after.capacity)));
  }
  return std::min(share, 1.0);
}

double lost(const Interval& pool) {
  return pool.count(&Stats::rejected) + pool.count(&Stats::timed_out) + pool.count(&Stats::failed);
}

std::string time_at(const Histogram& times, double share) {
  return times.count() != 0 ? brief(times.quantile(share)) : "-";
}

std::string amount(std::uint64_t count) { return figure(static_cast<double>(count)); }
std::string out_of(std::uint64_t part, std::uint64_t whole) {
  return std::to_string(part) + '/' + std::to_string(whole);
}

/// The entry of `earlier` that `same` picks, or else one of zeros.
template <class Entry>
const Entry& earlier_entry(const std::vector<Entry>& earlier, auto same) {
  static const Entry none{};
  const auto found = std::ranges::find_if(earlier, same);
  return found != earlier.end() ? *found : none;
}

Lines section(const std::vector<Lines>& rows, std::size_t left) {
  return rows.size() > 1 ? table(rows, left) : Lines();
}

/// Takes lines from the longest section until all fit, a gap above each included.
void fit(std::vector<Lines>& sections, std::size_t rows) {
  std::vector<std::size_t> kept;
  std::size_t total = 0;
  for (const Lines& lines : sections) total += 1 + kept.emplace_back(lines.size());
  for (; total > rows && !kept.empty(); --total) {
    // The pools come first, and give way last.
    auto longest = std::max_element(kept.begin() + 1, kept.end());
    if (longest == kept.end()) longest = kept.begin();
    if (*longest > 3) {
      --*longest;
    } else {
      total -= kept.back();
      kept.pop_back();
    }
  }
  sections.resize(kept.size());
  for (std::size_t i = 0; i < kept.size(); ++i) {
    const std::size_t cut = sections[i].size() - kept[i];
    if (cut == 0) continue;
    sections[i].resize(kept[i]);
    sections[i].back() = "... and " + std::to_string(cut + 1) + " more";
  }
}

}  // namespace

void View::add(admin::Snapshot next) {
  earlier_ = std::exchange(later_, std::move(next));
  history_.resize(later_.metrics.pools.size());
  for (std::size_t i = 0; i < history_.size(); ++i) {
    const Interval pool(earlier_.metrics, later_.metrics, i);
    history_[i].push_back({busy_share(pool), lost(pool) > 0});
    if (history_[i].size() > longest_history) history_[i].pop_front();
  }
}

Lines View::pools(const Screen& screen) const {
  std::vector<Lines> rows{
      {"POOL", "KIND", "THREADS", "BUSY", "QUEUE", "OK/s", "LOST/s", "WAIT99", "RUN99"}};
  for (std::size_t i = 0; i < later_.metrics.pools.size(); ++i) {
    const Interval pool(earlier_.metrics, later_.metrics, i);
    const PoolMetrics& now = pool.after;
    rows.push_back({clipped(now.name, screen.columns / 7), admin::name_of(now.kind).substr(0, 5),
                    out_of(now.stats.threads, now.max_threads), percent(busy_share(pool)),
                    amount(now.stats.queued), figure(pool.rate(&Stats::ok)),
                    figure(pool.per_second(lost(pool))), time_at(pool.timing.wait, 0.99),
                    time_at(pool.timing.run, 0.99)});
  }
  Lines lines = table(rows, 2);
  const std::size_t used = width_of(lines[0]) + 1;
  if (screen.columns < used + 7) return lines;
  lines[0] += " HISTORY";
  constexpr std::array<const char*, 9> blocks{".", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  for (std::size_t i = 0; i < history_.size(); ++i) {
    std::string& line = lines[i + 1] += ' ';
    const std::size_t shown = std::min(history_[i].size(), screen.columns - used);
    for (std::size_t at = history_[i].size() - shown; at < history_[i].size(); ++at) {
      const Moment& moment = history_[i][at];
      const auto level = static_cast<std::size_t>(std::ceil(std::max(moment.busy * 8 - 0.08, 0.0)));
      line += moment.lost_work               ? "!"
              : screen.unicode || level == 0 ? blocks[level]
                                             : std::to_string(level);
    }
  }
  return lines;
}

Lines View::warnings() const {
  Lines lines;
  for (std::size_t i = 0; i < later_.metrics.pools.size(); ++i) {
    const Interval pool(earlier_.metrics, later_.metrics, i);
    const PoolMetrics& now = pool.after;
    std::string notes;
    const auto note = [&](bool applies, const std::string& text) {
      if (applies) notes += (notes.empty() ? "" : ", ") + text;
    };
    note(now.state != State::running, std::string(to_string(now.state)));
    note(now.full_for.count() > 0, "full for " + brief(now.full_for));
    note(now.full_for.count() == 0 && now.queueing_for >= std::chrono::seconds(1),
         "queueing for " + brief(now.queueing_for));
    note(now.stats.overrunning > 0, std::to_string(now.stats.overrunning) + " past their deadline");
    for (const auto& [counter, name] : {std::pair{&Stats::rejected, "/s rejected"},
                                        {&Stats::timed_out, "/s timed out"},
                                        {&Stats::failed, "/s failed"}}) {
      note(pool.count(counter) > 0, figure(pool.rate(counter)) + name);
    }
    if (!notes.empty()) lines.push_back("! " + now.name + ": " + notes);
  }
  if (earlier_.throttling && later_.throttling &&
      later_.throttling->throttled_periods > earlier_.throttling->throttled_periods) {
    lines.push_back("! throttled by a CPU quota of " + figure(later_.throttling->quota));
  }
  return lines;
}

Lines View::nodes(std::size_t name_width) const {
  struct Sums {
    double workers = 0, busy = 0, cache = 0, node = 0, remote = 0, sleeps = 0;
  };
  std::vector<Lines> rows{
      {"WORKERS OF", "NODE", "COUNT", "BUSY", "STEALS/s: CACHE", "NODE", "REMOTE", "SLEEPS/s"}};
  for (std::size_t i = 0; i < later_.metrics.pools.size(); ++i) {
    const Interval pool(earlier_.metrics, later_.metrics, i);
    std::map<int, Sums> by_node;
    for (const WorkerMetrics& now : pool.after.workers) {
      if (!now.serving) continue;
      const WorkerMetrics& then = earlier_entry(pool.before.workers, [&](const auto& worker) {
        return worker.node == now.node && worker.index == now.index;
      });
      Sums& sums = by_node[now.node];
      ++sums.workers;
      sums.busy += std::max(Seconds(now.busy - then.busy).count(), 0.0);
      sums.cache += growth(then.cache_steals, now.cache_steals);
      sums.node += growth(then.node_steals, now.node_steals);
      sums.remote += growth(then.remote_steals, now.remote_steals);
      sums.sleeps += growth(then.sleeps, now.sleeps);
    }
    for (const auto& [node, sums] : by_node) {
      rows.push_back({clipped(pool.after.name, name_width), std::to_string(node),
                      figure(sums.workers),
                      percent(std::min(pool.per_second(sums.busy) / sums.workers, 1.0)),
                      figure(pool.per_second(sums.cache)), figure(pool.per_second(sums.node)),
                      figure(pool.per_second(sums.remote)), figure(pool.per_second(sums.sleeps))});
    }
  }
  return section(rows, 1);
}

Lines View::rings(std::size_t name_width) const {
  std::vector<Lines> rows{{"RING", "BACKEND", "NODE", "FLIGHT", "WAITING", "WATCH", "BATCH",
                           "RUN99", "IN B/s", "OUT B/s"}};
  for (std::size_t i = 0; i < later_.metrics.pools.size(); ++i) {
    const Interval pool(earlier_.metrics, later_.metrics, i);
    for (const RingMetrics& now : pool.after.rings) {
      const RingMetrics& then = earlier_entry(pool.before.rings, [&](const auto& ring) {
        return ring.node == now.node && ring.index == now.index;
      });
      rows.push_back(
          {clipped(pool.after.name, name_width) + '/' + std::to_string(now.index),
           admin::name_of(now.backend), std::to_string(now.node), out_of(now.in_flight, now.depth),
           amount(now.waiting), amount(now.watching),
           figure(ratio(growth(then.steps, now.steps), growth(then.batches, now.batches))),
           time_at(growth(then.timing, now.timing).run, 0.99),
           figure(pool.per_second(growth(then.bytes_read, now.bytes_read))),
           figure(pool.per_second(growth(then.bytes_written, now.bytes_written)))});
    }
  }
  return section(rows, 2);
}

Lines View::jobs(std::size_t name_width) const {
  std::multimap<double, Lines, std::greater<>> by_time;
  for (std::size_t i = 0; i < later_.metrics.pools.size(); ++i) {
    const Interval pool(earlier_.metrics, later_.metrics, i);
    const auto add = [&](std::string_view name, const Timing& timing) {
      if (timing.run.count() == 0) return;
      by_time.emplace(
          timing.run.total.count(),
          Lines{clipped(name, 2 * name_width), clipped(pool.after.name, name_width),
                figure(pool.per_second(static_cast<double>(timing.run.count()))),
                time_at(timing.wait, 0.5), time_at(timing.wait, 0.99), time_at(timing.run, 0.5),
                time_at(timing.run, 0.95), time_at(timing.run, 0.99)});
    };
    for (const JobMetrics& now : pool.after.jobs) {
      const JobMetrics& then =
          earlier_entry(pool.before.jobs, [&](const auto& job) { return job.name == now.name; });
      add(now.name.empty() ? "(unnamed)" : now.name, growth(then.timing, now.timing));
    }
    add("(other names)", growth(pool.before.other_names, pool.after.other_names));
  }
  std::vector<Lines> rows{{"JOB", "POOL", "RUNS/s", "WAIT50", "WAIT99", "RUN50", "RUN95", "RUN99"}};
  for (auto& [time, row] : by_time) rows.push_back(std::move(row));
  return section(rows, 2);
}

Lines View::draw(const Screen& screen) const {
  const std::size_t name_width = screen.columns / 7;
  std::vector<Lines> sections{pools(screen), warnings(), nodes(name_width), rings(name_width),
                              jobs(name_width)};
  std::erase(sections, Lines());
  fit(sections, std::max<std::size_t>(screen.rows, 1) - 1);

  Lines lines{clipped(later_.program + ", pid " + std::to_string(later_.pid) + ", up " +
                          brief(later_.metrics.uptime) + "; the last " +
                          brief(later_.metrics.uptime - earlier_.metrics.uptime) +
                          (screen.bold_headings ? "; q quits" : ""),
                      screen.columns)};
  for (const Lines& rows : sections) {
    lines.emplace_back();
    for (const std::string& row : rows) {
      const bool bold = screen.bold_headings && (&row == rows.data() || rows[0][0] == '!');
      const std::string text = clipped(row, screen.columns);
      lines.push_back(bold ? "\033[1m" + text + "\033[m" : text);
    }
  }
  return lines;
}

}  // namespace bulkhead::detail::command
