harness_sources = files(
  'analysis.cpp',
  'command_line.cpp',
  'host.cpp',
  'instruments.cpp',
  'json.cpp',
  'open_loop.cpp',
  'perf_events.cpp',
  'rounds.cpp',
  'statistics.cpp',
  'stopwatch.cpp',
  'suite.cpp',
  'table.cpp',
)
