# Whole programs, a folder each.
subdir('microbench')
subdir('checksum')
subdir('stencil')
subdir('gzip')
subdir('mpi')
subdir('backend')
