#pragma once

#include <cstddef>
#include <deque>
#include <string>
#include <vector>

#include "tools/admin/wire.hpp"
#include "tools/command/format.hpp"

namespace bulkhead::detail::command {

struct Screen {
  std::size_t columns = 80;
  std::size_t rows = 24;
  bool unicode = false;
  bool bold_headings = false;
};

/// What `top` shows: the last interval in full, and a little of those before.
class View {
 public:
  explicit View(admin::Snapshot first) : earlier_(first), later_(std::move(first)) {}

  void add(admin::Snapshot next);
  /// Never more, or wider, than the screen.
  Lines draw(const Screen& screen) const;

  const admin::Snapshot& earlier() const { return earlier_; }
  const admin::Snapshot& later() const { return later_; }

 private:
  struct Moment {
    double busy = 0;
    bool lost_work = false;
  };

  Lines pools(const Screen& screen) const;
  Lines warnings() const;
  Lines nodes(std::size_t name_width) const;
  Lines rings(std::size_t name_width) const;
  Lines jobs(std::size_t name_width) const;

  admin::Snapshot earlier_;
  admin::Snapshot later_;
  std::vector<std::deque<Moment>> history_;  ///< By pool.
};

}  // namespace bulkhead::detail::command
