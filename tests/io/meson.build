if not libseccomp.found()
  warning('The IO tests are left out: they need libseccomp (apt install libseccomp-dev).')
  subdir_done()
endif

io_test = executable(
  'io-test',
  'buffers_test.cpp',
  'datagram_test.cpp',
  'file_test.cpp',
  'pacing_test.cpp',
  'pool_test.cpp',
  'process_test.cpp',
  'reader_test.cpp',
  'shutdown_test.cpp',
  'signals_test.cpp',
  'socket_test.cpp',
  'stopped_future_test.cpp',
  'stream_test.cpp',
  'wait_test.cpp',
  dependencies: [bulkhead, test_support, libseccomp],
)
# Run this under tools/numa-vm too, for the oldest kernel whose io_uring is used.
test('io', io_test, suite: 'io')

# These start programs from a script, which a cross build cannot do.
if not meson.is_cross_build()
  on_fuse = find_program('on-fuse')
  test('io-on-fuse', on_fuse, args: io_test, suite: 'io')
  test(
    'stalled-mount',
    on_fuse,
    args: executable('stalled-mount-test', 'stalled_mount_test.cpp', dependencies: [bulkhead, test_support]),
    suite: 'io',
  )
endif
