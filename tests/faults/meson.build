if not libseccomp.found()
  warning('The fault tests are left out: they need libseccomp (apt install libseccomp-dev).')
  subdir_done()
endif

# See inject.cpp. The linker wraps only calls that it links, so this takes the library's objects.
wrapped = []
foreach symbol : ['_Znwm', '_Znam', '_ZnwmSt11align_val_t', 'malloc', 'pthread_create', 'syscall']
  wrapped += '-Wl,--wrap=' + symbol
endforeach

test(
  'faults',
  executable(
    'faults-test',
    'inject.cpp',
    'shortage_test.cpp',
    'system_test.cpp',
    'text_test.cpp',
    objects: libbulkhead.extract_all_objects(recursive: false),
    include_directories: public_headers,
    dependencies: [threads, hwloc, liburing, test_support, libseccomp],
    link_args: wrapped,
  ),
  suite: 'faults',
)

test(
  'io-calls',
  executable(
    'io-calls-test',
    'inject.cpp',
    'io_calls_test.cpp',
    objects: libbulkhead.extract_all_objects(recursive: false),
    include_directories: public_headers,
    dependencies: [threads, hwloc, liburing, test_support],
    link_args: wrapped,
  ),
  suite: 'faults',
)
