#pragma once

#include <doctest/doctest.h>

#include <memory>

#include "tests/model/checker.hpp"

namespace model {

/// Checks what the search finds in the scenario made from `arguments`.
template <class S, class... Arguments>
void expect(Finding finding, const Setup& setup = {}, Arguments... arguments) {
  const Verdict verdict = explore([=] { return std::make_unique<S>(arguments...); }, setup);
  CHECK_MESSAGE(verdict.finding == finding, verdict.history);
}

/// For a fault that can show in several ways, of which the search stops at the first.
template <class S, class... Arguments>
void expect_caught(const Weakening& weaken, Arguments... arguments) {
  const Verdict verdict =
      explore([=] { return std::make_unique<S>(arguments...); }, {.weaken = weaken});
  CAPTURE(weaken.in);
  CHECK(verdict.finding != Finding::none);
  CHECK_MESSAGE(verdict.finding != Finding::other, verdict.history);
}

}  // namespace model
