test(
  'algorithms',
  executable(
    'algorithms-test',
    'reduce_test.cpp',
    'sort_and_scan_test.cpp',
    dependencies: [bulkhead, test_support],
  ),
  suite: 'algorithms',
)
