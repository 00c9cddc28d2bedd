# The consumer gets only the flags without which it could not link against this build at all.
consumer_flags = get_option('cpp_args') + get_option('cpp_link_args')
if get_option('b_sanitize') != 'none'
  consumer_flags += '-fsanitize=' + get_option('b_sanitize')
endif
if get_option('b_lto')
  consumer_flags += '-flto'
endif
if get_option('b_coverage')
  consumer_flags += '--coverage'
endif

test(
  'installed-package',
  find_program('install-and-consume'),
  args: [meson.project_build_root(), files('consumer.cpp'), cxx.cmd_array(), consumer_flags],
  env: {'PKG_CONFIG_PATH': ':'.join(get_option('pkg_config_path'))},
  depends: libbulkhead,
  suite: 'package',
  is_parallel: false,
)
