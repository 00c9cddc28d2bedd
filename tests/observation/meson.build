test(
  'observation',
  executable(
    'observation-test',
    'metrics_test.cpp',
    'sampler_test.cpp',
    'stall_test.cpp',
    'trace_test.cpp',
    dependencies: [bulkhead, test_support, nlohmann_json],
  ),
  suite: 'observation',
)
