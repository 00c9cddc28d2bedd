core_sources += files(
  'histogram.cpp',
  'job_names.cpp',
  'trace_json.cpp',
  'tracer.cpp',
)
