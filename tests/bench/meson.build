bench_tests = executable(
  'bench-tests',
  'latency_test.cpp',
  'machine_test.cpp',
  'rounds_test.cpp',
  'statistics_test.cpp',
  'suite_test.cpp',
  dependencies: [bulkhead_bench, test_support, nlohmann_json],
)
test('bench', bench_tests, suite: 'bench')
