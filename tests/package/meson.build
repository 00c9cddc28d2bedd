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

# A user's ThreadSanitizer build, against a library that was built without it.
if get_option('b_sanitize') != 'none'
  subdir_done()
endif
if get_option('optimization') == '0'
  # The linker would give the library the program's instrumented copies of std::atomic's functions.
  warning('The test of a ThreadSanitizer build is left out: the library is not optimised.')
  subdir_done()
endif
probe = cxx.run('int main() {}', args: '-fsanitize=thread', name: 'ThreadSanitizer')
if not probe.compiled() or probe.returncode() != 0
  warning('The test of a ThreadSanitizer build is left out: the sanitizer does not run here.')
  subdir_done()
endif
test(
  'installed-package-tsan',
  find_program('install-and-consume'),
  args: [
    meson.project_build_root(),
    files('races.cpp'),
    cxx.cmd_array(),
    consumer_flags,
    '-fsanitize=thread',
  ],
  env: {
    'PKG_CONFIG_PATH': ':'.join(get_option('pkg_config_path')),
    'RUN_WITH': meson.current_source_dir() / 'check-races',
  },
  depends: libbulkhead,
  suite: 'package',
  is_parallel: false,
)
