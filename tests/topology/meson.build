# Run this under tools/numa-vm too: on a host with one node, the cases that need two are skipped.
topology_tests = executable(
  'test-topology',
  files(
    'machine_test.cpp',
    'node_memory_test.cpp',
    'plan_property_test.cpp',
    'plan_test.cpp',
    'quota_test.cpp',
    'thread_test.cpp',
  ),
  dependencies: [bulkhead, test_support, hwloc, dependency('libseccomp')],
)
test('topology', topology_tests)
