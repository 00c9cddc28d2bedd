#include "runtime/threads/thread_name.hpp"

#include <pthread.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include "runtime/base/text.hpp"

namespace bulkhead::detail {
namespace {

constexpr std::size_t longest_thread_name = 15;
// Pools whose names agree this far may look alike once shortened, so they share their numbers.
constexpr std::size_t family_length = longest_thread_name - std::string_view("-999999").size();

struct Registry {
  std::mutex mutex;
  std::map<std::string, std::vector<bool>> in_use;  // By family, then by number.
};

Registry& registry() {
  // Never destroyed, because detached threads may end after the static destructors.
  static Registry* const instance = [] {
    const auto unlock = [] { registry().mutex.unlock(); };
    pthread_atfork([] { registry().mutex.lock(); }, unlock, unlock);
    return new Registry;
  }();
  return *instance;
}

}  // namespace

ThreadName::ThreadName(std::string_view pool) {
  const std::string stem = printable(pool);
  family_ = cut_to(stem, family_length);
  const std::lock_guard lock(registry().mutex);
  std::vector<bool>& in_use = registry().in_use[family_];
  number_ = std::find(in_use.begin(), in_use.end(), false) - in_use.begin();
  const std::string suffix = '-' + std::to_string(number_);
  text_ = std::string(cut_to(stem, longest_thread_name - suffix.size())) + suffix;
  if (number_ == in_use.size()) in_use.push_back(false);
  in_use[number_] = true;
}

ThreadName::~ThreadName() {
  const std::lock_guard lock(registry().mutex);
  const auto family = registry().in_use.find(family_);
  std::vector<bool>& in_use = family->second;
  in_use[number_] = false;
  while (!in_use.empty() && !in_use.back()) in_use.pop_back();
  if (in_use.empty()) registry().in_use.erase(family);
}

}  // namespace bulkhead::detail
