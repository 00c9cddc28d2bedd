test(
  'algorithms',
  executable(
    'algorithms-test',
    'bodies_test.cpp',
    'graph_test.cpp',
    'loops_test.cpp',
    'ranges_test.cpp',
    'reduce_test.cpp',
    'sort_and_scan_test.cpp',
    'spawning_test.cpp',
    'stable_sort_test.cpp',
    'stops_test.cpp',
    dependencies: [bulkhead, test_support],
  ),
  suite: 'algorithms',
)
