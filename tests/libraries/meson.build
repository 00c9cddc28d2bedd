# Against the real libraries. A test whose library is missing says that it is skipped.
if meson.is_cross_build()
  subdir_done()
endif

# Asio 1.22 does not know that Clang has the standard's coroutines.
library_flags = ['-DASIO_HAS_CO_AWAIT=1', '-DASIO_HAS_STD_COROUTINE=1']
library_dependencies = [bulkhead, test_support]
libraries = {
  'LIBPQ': ['libpq-fe.h', dependency('libpq', include_type: 'system', required: false), 'PQlibVersion()'],
  'LIBCURL': ['curl/curl.h', dependency('libcurl', include_type: 'system', required: false), 'curl_version()'],
  'ASIO': ['asio.hpp', threads, 'asio::io_context()'],
}
foreach name, library : libraries
  probe = '#include <@0@>\nint main() { @1@; }'.format(library[0], library[2])
  if library[1].found() and cxx.links(probe, dependencies: library[1], name: library[0])
    library_flags += '-DTEST_HAS_' + name
    library_dependencies += library[1]
    configure_file(
      input: meson.project_source_root() / 'docs/libraries.md',
      output: 'manual_@0@.inc'.format(name.to_lower()),
      command: [python, '-B', files('../docs/extract_code.py'), '@INPUT@', library[0]],
      capture: true,
    )
  endif
endforeach

libraries_test = executable(
  'libraries-test',
  'asio_test.cpp',
  'curl_test.cpp',
  'postgres_test.cpp',
  cpp_args: library_flags,
  dependencies: library_dependencies,
)
test('libraries', find_program('with-postgres'), args: libraries_test, suite: 'libraries')

test(
  'tls',
  executable('tls-test', 'tls_test.cpp', dependencies: [bulkhead_tls, test_support, openssl]),
  suite: 'libraries',
)
