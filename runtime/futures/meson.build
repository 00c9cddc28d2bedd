core_sources += files(
  'combination.cpp',
  'completion.cpp',
  'in_place.cpp',
  'outcome_wait.cpp',
  'promise.cpp',
  'step.cpp',
)
