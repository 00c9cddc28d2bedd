project(
  'bulkhead',
  'cpp',
  version: '0.1.0',
  meson_version: '>=1.0.0',
  default_options: ['cpp_std=c++20', 'buildtype=release', 'warning_level=3', 'default_library=static'],
)

cxx = meson.get_compiler('cpp')
threads = dependency('threads')
hwloc = dependency('hwloc', include_type: 'system')
liburing = dependency('liburing', include_type: 'system')

public_headers = include_directories('include')
private_headers = include_directories('.')

core_sources = []
subdir('runtime')

libbulkhead = library(
  'bulkhead',
  core_sources,
  include_directories: [public_headers, private_headers],
  dependencies: [threads, hwloc, liburing],
  version: meson.project_version(),
  install: true,
)
bulkhead = declare_dependency(
  link_with: libbulkhead,
  include_directories: public_headers,
  dependencies: threads,
)
meson.override_dependency('bulkhead', bulkhead)
install_subdir('include/bulkhead', install_dir: get_option('includedir'))

subdir('tests')
