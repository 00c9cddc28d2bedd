core_sources += files(
  'callback_threads.cpp',
  'process.cpp',
  'reporter.cpp',
  'services.cpp',
)
