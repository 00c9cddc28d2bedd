zlib = dependency('zlib', include_type: 'system', required: examples_option)
if not zlib.found()
  warning('bulkhead-gzip is left out: it needs zlib (apt install zlib1g-dev).')
  subdir_done()
endif

gzip = executable('bulkhead-gzip', 'main.cpp', dependencies: [bulkhead, cli11, zlib])
if not meson.is_cross_build()
  test('gzip', find_program('check'), args: gzip, suite: 'examples')
endif
