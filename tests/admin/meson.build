if is_disabler(bulkhead_command)
  warning('The tests of bulkhead-admin and of the command are left out, as those are not built.')
  subdir_done()
endif

admin_tests = executable(
  'admin-tests',
  'advice_test.cpp',
  'config_test.cpp',
  'endpoint_test.cpp',
  'scaling_advice_test.cpp',
  cpp_args: '-DVERSION_1_FILE="@0@"'.format(meson.current_source_dir() / 'version-1.toml'),
  dependencies: [command_logic, test_support],
)
test('admin', admin_tests, suite: 'admin')

if not meson.is_cross_build()
  planted = executable('planted', 'planted.cpp', dependencies: bulkhead_admin)
  executable('workloads', 'workloads.cpp', dependencies: bulkhead_admin)
  foreach part : ['Faults', 'Commands', 'Stacks', 'Top', 'Prometheus']
    test(
      'command-' + part.to_lower(),
      find_program('end_to_end.py'),
      args: [bulkhead_command, planted, part],
      suite: 'admin',
    )
  endforeach
endif
