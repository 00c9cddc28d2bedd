test(
  'algorithms',
  executable('algorithms-test', 'sort_and_scan_test.cpp', dependencies: [bulkhead, test_support]),
  suite: 'algorithms',
)
