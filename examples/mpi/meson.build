mpi = dependency('mpi', language: 'cpp', include_type: 'system', required: get_option('mpi'))
if not mpi.found()
  message('The MPI example is left out: it needs MPI (apt install libopenmpi-dev).')
  subdir_done()
endif

mpi_reduce = executable('mpi-reduce', 'main.cpp', dependencies: [bulkhead, mpi])
if not meson.is_cross_build()
  test('mpi', python, args: [files('check_ranks.py'), mpi_reduce], suite: 'examples', is_parallel: false)
endif
