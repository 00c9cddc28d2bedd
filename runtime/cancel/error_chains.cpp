#include "runtime/cancel/error_chains.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cstring>
#include <string_view>
#include <typeinfo>
#include <utility>

namespace bulkhead::detail {
namespace {

/// Of each kind, so that the tasks which a failure stops do not push its record out.
constexpr std::ptrdiff_t most_records = 4;

/// In the Itanium ABI's libraries, an `exception_ptr` is the address of the exception.
const void* address_of(const std::exception_ptr& error) noexcept {
  const void* address = nullptr;
  static_assert(sizeof error == sizeof address);
  std::memcpy(static_cast<void*>(&address), static_cast<const void*>(&error), sizeof address);
  return address;
}

/// Inside a handler for `error`.
std::size_t likeness_of_current([[maybe_unused]] const std::exception_ptr& error) noexcept {
  const std::type_info* type = abi::__cxa_current_exception_type();
  std::string_view message;
#ifdef __GLIBCXX__  // A `catch` would do this too, at the price of another throw.
  void* object = const_cast<void*>(address_of(error));
  if (type != nullptr && typeid(std::exception).__do_catch(type, &object, 1)) {
    message = static_cast<const std::exception*>(object)->what();
  }
#endif
  return std::hash<std::string_view>()(message) ^ reinterpret_cast<std::uintptr_t>(type);
}

std::size_t likeness_of(const std::exception_ptr& error) noexcept {
  try {
    std::rethrow_exception(error);
  } catch (...) {
    return likeness_of_current(error);
  }
}

bool is_awaited_by(const AwaitFrames& frames, const AwaitFrame& awaiter) noexcept {
  return std::any_of(frames.begin() + 1, frames.end(), [&](const AwaitFrame& frame) {
    return frame.task == awaiter.task && frame.site.line() == awaiter.site.line() &&
           frame.site.column() == awaiter.site.column();
  });
}

}  // namespace

void ErrorChains::note(JobIdentity& job, const std::exception_ptr& error, AwaitFrames frames,
                       bool is_stopped) {
  if (!error) return;  // It is another language's.
  Record record{address_of(error), likeness_of_current(error), is_stopped, {}, std::move(frames)};
  const Locked locked(job.unstoppable.lock);
  if (job.error_chains == nullptr) job.error_chains = new ErrorChains;
  job.error_chains->add(std::move(record));
}

void ErrorChains::add(Record record) {
  if (const auto known = std::ranges::find(records_, record.address, &Record::address);
      known != records_.end()) {
    if (known->likeness == record.likeness && is_awaited_by(known->last, record.last.front())) {
      known->last = std::move(record.last);
      return;
    }
    records_.erase(known);
  }
  if (std::ranges::count(records_, record.is_stopped, &Record::is_stopped) == most_records) {
    records_.erase(std::ranges::find(records_, record.is_stopped, &Record::is_stopped));
  }
  record.first = record.last;
  records_.push_back(std::move(record));
}

std::vector<AwaitSite> ErrorChains::find(JobIdentity& job, const std::exception_ptr& error) noexcept
    try {
  Record found{};
  {
    const Locked locked(job.unstoppable.lock);
    if (job.error_chains == nullptr) return {};
    const std::vector<Record>& records = job.error_chains->records_;
    const auto known = std::ranges::find(records, address_of(error), &Record::address);
    if (known == records.end()) return {};
    found = *known;
  }
  return found.likeness == likeness_of(error) ? chain_of(found.first) : std::vector<AwaitSite>();
} catch (const std::bad_alloc&) {
  return {};
}

void ErrorChains::forget(JobIdentity& job, const std::exception_ptr& error) noexcept {
  const Locked locked(job.unstoppable.lock);
  if (job.error_chains == nullptr) return;
  std::erase_if(job.error_chains->records_,
                [&](const Record& record) { return record.address == address_of(error); });
}

void ErrorChains::pass_on(JobIdentity& from, JobIdentity& to) noexcept {
  ErrorChains* chains = nullptr;
  {
    const Locked locked(from.unstoppable.lock);
    chains = std::exchange(from.error_chains, nullptr);
  }
  const Locked locked(to.unstoppable.lock);
  to.error_chains = chains;
}

}  // namespace bulkhead::detail
