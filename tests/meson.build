if not cxx.has_header('doctest/doctest.h', required: get_option('tests'))
  subdir_done()
endif

# Tests may include the library's private headers, as "runtime/...".
test_support = declare_dependency(
  link_whole: static_library('test-main', 'support/main.cpp'),
  include_directories: private_headers,
  compile_args: '-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS',
)
