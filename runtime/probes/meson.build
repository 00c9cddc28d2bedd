core_sources += files(
  'fork_timer.cpp',
  'histogram.cpp',
  'job_names.cpp',
  'trace_json.cpp',
  'tracer.cpp',
)
