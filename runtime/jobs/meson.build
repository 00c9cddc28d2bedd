core_sources += files(
  'combination.cpp',
  'completion.cpp',
  'continuation.cpp',
  'in_place.cpp',
  'job.cpp',
  'outcome_wait.cpp',
  'promise.cpp',
)
