test(
  'observation',
  executable(
    'observation-test',
    'await_chain_test.cpp',
    'metrics_test.cpp',
    'profile_life_test.cpp',
    'profile_test.cpp',
    'sampler_test.cpp',
    'stall_test.cpp',
    'trace_test.cpp',
    'turn_hooks_test.cpp',
    dependencies: [bulkhead, test_support, nlohmann_json],
  ),
  suite: 'observation',
)

# The core of a program with a sanitizer would hold terabytes of shadow memory.
if not meson.is_cross_build() and get_option('b_sanitize') == 'none'
  test(
    'gdb',
    find_program('gdb_test.py'),
    args: executable(
      'debuggee',
      'debuggee.cpp',
      dependencies: bulkhead,
      override_options: ['optimization=0', 'debug=true'],
    ),
    suite: 'observation',
  )
endif
