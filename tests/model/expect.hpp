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

}  // namespace model
