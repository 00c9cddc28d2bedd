#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <vector>

namespace bulkhead::detail {

/// The longest chain of work that leads to some place in a program. Regions are numbered, and 0
/// stands for the code outside them. Whatever adds a region may throw bad_alloc.
class Path {
 public:
  using Time = std::chrono::nanoseconds;

  struct Share {
    Time on_path{};
    Time longest{};  ///< Of any chain to here, counting this region's time alone.
  };

  Time length() const noexcept { return length_; }

  Share share(std::size_t region) const noexcept {
    return region == 0 ? outside_ : region <= inside_.size() ? inside_[region - 1] : Share{};
  }

  void add(std::size_t region, Time time) {
    Share& own = share_to_change(region);
    own.on_path += time;
    own.longest += time;
    length_ += time;
  }

  /// What follows waits for `other` too.
  void merge(const Path& other) {
    const bool is_longer = other.length_ > length_;
    for (std::size_t region = std::max(inside_.size(), other.inside_.size()) + 1; region-- != 0;) {
      Share& own = share_to_change(region);
      own.longest = std::max(own.longest, other.share(region).longest);
      if (is_longer) own.on_path = other.share(region).on_path;
    }
    length_ = std::max(length_, other.length_);
  }

  /// What it has gained since it was `start` could have run as two halves, side by side.
  void halve_since(const Path& start) {
    length_ = {};
    for (std::size_t region = 0; region <= inside_.size(); ++region) {
      Share& own = share_to_change(region);
      own.on_path = (own.on_path + start.share(region).on_path) / 2;
      own.longest = (own.longest + start.share(region).longest) / 2;
      length_ += own.on_path;
    }
  }

 private:
  Share& share_to_change(std::size_t region) {
    if (region > inside_.size()) inside_.resize(region);
    return region == 0 ? outside_ : inside_[region - 1];
  }

  Time length_{};
  Share outside_;  // Apart, so that a program without regions allocates nothing for a path.
  std::vector<Share> inside_;
};

}  // namespace bulkhead::detail
