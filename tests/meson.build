if not cxx.has_header('doctest/doctest.h', required: tests_option)
  subdir_done()
endif

# Each case has its own time limit (support/main.cpp), so Meson's limit on a whole program is only
# a backstop.
add_test_setup(
  'default',
  is_default: not meson.is_subproject(),
  timeout_multiplier: 20,
  exclude_suites: 'distribution',
)
add_test_setup('complete', timeout_multiplier: 20)

# Tests may include the library's private headers, as "runtime/...".
test_support = declare_dependency(
  link_whole: static_library('test-main', 'support/main.cpp', include_directories: private_headers),
  include_directories: private_headers,
  compile_args: '-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS',
)

# These start programs from a script, which a cross build cannot do.
if not meson.is_cross_build()
  test(
    'test-support',
    find_program('support/check-samples'),
    args: executable('support-samples', 'support/samples.cpp', dependencies: test_support),
    suite: 'support',
  )
  subdir('package')
  subdir('docs')
endif

subdir('topology')
subdir('bench')
subdir('scheduler')
subdir('io')
subdir('libraries')
subdir('coordination')
subdir('algorithms')
subdir('model')
subdir('pools')
subdir('stress')
subdir('faults')
subdir('numa')
subdir('observation')
subdir('admin')
