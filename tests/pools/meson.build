test(
  'pools',
  executable(
    'pools-test',
    'admission_test.cpp',
    'blocked_threads_test.cpp',
    'forecast_test.cpp',
    'foreign_test.cpp',
    'future_test.cpp',
    'life_cycle_test.cpp',
    'load_test.cpp',
    'overload_test.cpp',
    'parts_test.cpp',
    'settings_test.cpp',
    'time_test.cpp',
    dependencies: [bulkhead_internals, test_support],
  ),
  suite: 'pools',
)
