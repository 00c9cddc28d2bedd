if not libseccomp.found()
  warning('The IO tests are left out: they need libseccomp (apt install libseccomp-dev).')
  subdir_done()
endif

# Run this under tools/numa-vm too, for the oldest kernel whose io_uring is used.
test(
  'io',
  executable(
    'io-test',
    files('file_test.cpp', 'pool_test.cpp', 'socket_test.cpp', 'stream_test.cpp'),
    dependencies: [bulkhead, test_support, libseccomp],
  ),
  suite: 'io',
)
