bench_tests = executable(
  'bench-tests',
  'latency_test.cpp',
  'machine_test.cpp',
  'rounds_test.cpp',
  'statistics_test.cpp',
  'suite_test.cpp',
  link_with: harness,  # The shared library does not export the parts that these test.
  include_directories: public_headers,
  dependencies: [threads, test_support, nlohmann_json],
)
test('bench', bench_tests, suite: 'bench')
