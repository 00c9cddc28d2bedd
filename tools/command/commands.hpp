#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "tools/command/failure.hpp"
#include "tools/command/format.hpp"

namespace bulkhead::detail::command {

/// The command line, parsed. Each command reads its own part.
struct Arguments {
  std::string target;
  bool json = false;

  std::string input;
  std::string config_file;

  Seconds interval{1};
  std::optional<std::size_t> count;

  bool stacks = false;
  bool all_jobs = false;

  Seconds trace_for{1};
  std::size_t events = 65536;
  std::string output;

  Seconds profile_for{5};

  std::string pool;
  std::vector<std::string> assignments;

  Seconds watch_for{5};
  Seconds tolerable_wait{0.1};
  bool is_wait_given = false;
};

Exit run_topo(const Arguments& arguments);
Exit run_top(const Arguments& arguments);
Exit run_dump(const Arguments& arguments);
Exit run_trace(const Arguments& arguments);
Exit run_profile(const Arguments& arguments);
Exit run_set(const Arguments& arguments);
Exit run_reload(const Arguments& arguments);
Exit run_settings(const Arguments& arguments);
Exit run_advise(const Arguments& arguments);

}  // namespace bulkhead::detail::command
