#pragma once

#include <type_traits>

namespace bulkhead::detail {

/// Refers to a closure without parameters, for code that is no template. It drops the value.
class CallRef {
 public:
  template <class F>
    requires(!std::is_same_v<std::remove_cv_t<F>, CallRef>)
  explicit CallRef(F& closure) noexcept
      : call_([](const void* erased) { (*static_cast<F*>(const_cast<void*>(erased)))(); }),
        closure_(&closure) {}

  void operator()() const { call_(closure_); }

 private:
  void (*call_)(const void*);
  const void* closure_;
};

}  // namespace bulkhead::detail
