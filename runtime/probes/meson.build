core_sources += files(
  'fork_timer.cpp',
  'histogram.cpp',
  'job_names.cpp',
  'profile.cpp',
  'profile_text.cpp',
  'profiler.cpp',
  'recording.cpp',
  'strand.cpp',
  'trace_json.cpp',
  'tracer.cpp',
)
