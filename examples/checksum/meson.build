libcrypto = dependency('libcrypto', version: '>=3.0', include_type: 'system', required: examples_option)
if not libcrypto.found()
  warning('bulkhead-checksum is left out: it needs OpenSSL 3 (apt install libssl-dev).')
  subdir_done()
endif

checksum = executable('bulkhead-checksum', 'main.cpp', dependencies: [bulkhead, libcrypto], kwargs: installed_program)
installed_programs += checksum
if not meson.is_cross_build()
  test('checksum', find_program('check'), args: checksum, suite: 'examples')
endif
