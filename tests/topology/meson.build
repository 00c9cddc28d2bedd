libseccomp = dependency('libseccomp', required: tests_option)
if not libseccomp.found()
  warning('The topology tests are left out: they need libseccomp (apt install libseccomp-dev).')
  subdir_done()
endif

# Run this under tools/numa-vm too: on a host with one node, the cases that need two are skipped.
topology_tests = executable(
  'test-topology',
  files(
    'cpu_spread_test.cpp',
    'machine_test.cpp',
    'neighbours_test.cpp',
    'node_memory_test.cpp',
    'plan_property_test.cpp',
    'plan_test.cpp',
    'quota_test.cpp',
    'thread_test.cpp',
  ),
  dependencies: [bulkhead_internals, test_support, hwloc, libseccomp],
)
test('topology', topology_tests)

test(
  'first-load',
  executable(
    'first-load-test',
    'first_load_test.cpp',
    dependencies: [bulkhead, test_support],
    export_dynamic: true,
  ),
  suite: 'topology',
)

large_tls_test = executable(
  'large-tls-test',
  'large_tls_test.cpp',
  dependencies: [bulkhead, test_support],
  # With TLS aligned beyond a page, GNU ld may leave a hole in RELRO, and the program does not load.
  link_args: '-Wl,-z,norelro',
)
test('large-tls', large_tls_test, suite: 'topology')
test(
  'large-tls-surplus',
  large_tls_test,
  env: {'GLIBC_TUNABLES': 'glibc.rtld.optional_static_tls=0x200000'},
  suite: 'topology',
)
test(
  'admin-stack',
  executable('admin-stack-test', 'admin_stack_test.cpp', dependencies: [bulkhead_admin, test_support]),
  suite: 'topology',
)
