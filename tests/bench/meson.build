bench_tests = executable(
  'bench-tests',
  'baseline_test.cpp',
  'google_flags_test.cpp',
  'latency_test.cpp',
  'machine_test.cpp',
  'rounds_test.cpp',
  'statistics_test.cpp',
  'suite_test.cpp',
  'sweep_test.cpp',
  cpp_args: '-DBENCH_TEST_FILES="@0@"'.format(meson.current_source_dir()),
  link_with: harness,  # The shared library does not export the parts that these test.
  include_directories: public_headers,
  dependencies: [threads, test_support, nlohmann_json],
)
test('bench', bench_tests, suite: 'bench')

# Apart, because it replaces the program's operator new.
test(
  'bench-allocations',
  executable('bench-allocations-test', 'allocations_test.cpp', dependencies: [bulkhead_bench, test_support]),
  suite: 'bench',
)

if not meson.is_cross_build()
  scripted_suite = executable('scripted-suite', 'scripted_suite.cpp', dependencies: bulkhead_bench)
  test('bench-against', python, args: [files('against_test.py'), scripted_suite], suite: 'bench')
endif

if host_machine.cpu_family() == 'x86_64'
  reason_to_skip = []
  if get_option('b_sanitize') != 'none'
    reason_to_skip = ['sanitizers do not run under qemu-user']
  elif cxx.get_define('__SSSE3__') != ''
    reason_to_skip = ['the build is for a newer CPU']
  endif
  test(
    'baseline-cpu',
    find_program('on-baseline-cpu'),
    args: [
      executable('baseline-cpu-test', 'baseline_cpu_test.cpp', dependencies: [bulkhead_bench, test_support]),
      reason_to_skip,
    ],
    suite: 'bench',
  )
endif

# These archives hold the objects of the installed libraries, static or shared.
check_namespaces = files('check_namespaces.py')
test('bench-namespaces', python, args: [check_namespaces, harness, 'CLI', 'nlohmann'], suite: 'package')
if not is_disabler(bulkhead_admin)
  test('admin-namespaces', python, args: [check_namespaces, admin_parts, admin_renamed], suite: 'package')
endif
