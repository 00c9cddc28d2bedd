if get_option('b_sanitize') != 'none' or meson.is_cross_build()
  message('The model checks are left out: Relacy switches stacks and replaces the allocator, and',
    'what it finds does not depend on the target.')
  subdir_done()
endif
if not cxx.has_header('relacy/relacy.hpp', required: tests_option)
  warning('The model checks are left out: they need Relacy (apt install relacy-dev).')
  subdir_done()
endif

# Always optimised, to keep the search short. Fortified longjmp refuses to switch stacks.
# Not as one unit, since Relacy's macros break the standard headers that follow them.
test(
  'model',
  executable(
    'model-test',
    'checker.cpp',
    'channel_test.cpp',
    'inject_queue_test.cpp',
    'permits_test.cpp',
    'pools_test.cpp',
    'run_queues_test.cpp',
    'scope_link_test.cpp',
    'scheduler_test.cpp',
    files('../../runtime/base/assert.cpp'),
    include_directories: public_headers,
    dependencies: test_support,
    cpp_args: '-U_FORTIFY_SOURCE',
    override_options: ['optimization=1', 'unity=off'],
  ),
  suite: 'model',
)
