core_sources += files(
  'callback_threads.cpp',
  'owning_process.cpp',
  'reporter.cpp',
  'services.cpp',
)
