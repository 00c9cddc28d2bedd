# A consumer gets only the flags without which it could not link against this build at all.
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
consumer = {
  'CXX': ' '.join(cxx.cmd_array()),
  'CXXFLAGS': ' '.join(consumer_flags),
  'PKG_CONFIG_PATH': ':'.join(get_option('pkg_config_path')),
}

installed = find_program('check-installed')
checks = ['pkg-config', 'cmake', 'plugins']
if installed_programs.length() > 0
  checks += 'programs'
endif
if is_shared
  checks += 'symbols'
endif

# A user's ThreadSanitizer build, against a library that was built without it.
if get_option('optimization') == '0'
  # The linker would give the library the program's instrumented copies of std::atomic's functions.
  message('The test of a ThreadSanitizer build is left out: the library is not optimised.')
elif get_option('b_sanitize') == 'none'
  probe = cxx.run('int main() {}', args: '-fsanitize=thread', name: 'ThreadSanitizer')
  if probe.compiled() and probe.returncode() == 0
    checks += 'tsan'
  else
    warning('The test of a ThreadSanitizer build is left out: the sanitizer does not run here.')
  endif
endif

foreach check : checks
  test(
    'installed-' + check,
    installed,
    args: [meson.project_build_root(), check],
    env: consumer,
    depends: [libbulkhead, installed_programs],
    suite: 'package',
  )
endforeach

test('mistakes', python, args: files('check_mistakes.py'), env: consumer, suite: 'package')
test('layers', python, args: files('check_layers.py'), suite: 'package')
test(
  'layers-linked',
  python,
  args: [files('check_layers.py'), meson.project_build_root()],
  depends: libbulkhead,
  suite: 'package',
)

# These compile the library again, or nearly as much, so they run only when asked for.
foreach way : ['subproject', 'archive']
  test(way, find_program('check-source'), args: way, env: consumer, suite: 'distribution', timeout: 60)
endforeach
test('headers', find_program('check-headers'), env: consumer, suite: 'distribution', timeout: 60)
