if not libseccomp.found()
  subdir_done()
endif

# Run this under tools/numa-vm too: on a host with one node, only described machines are tested.
test(
  'numa',
  executable(
    'numa-test',
    'cgroup_test.cpp',
    'described_test.cpp',
    'kernel_test.cpp',
    'sockets_test.cpp',
    dependencies: [bulkhead_internals, test_support, libseccomp],
  ),
  suite: 'numa',
)
