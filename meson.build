project(
  'bulkhead',
  'cpp',
  version: '0.1.0',
  meson_version: '>=1.0.0',
  default_options: ['cpp_std=c++20', 'buildtype=release', 'warning_level=3', 'default_library=static'],
)

cxx = meson.get_compiler('cpp')

# include/bulkhead/detail/base/compiler.hpp says what older compilers get wrong.
oldest_compilers = {'gcc': '13', 'clang': '19'}
if cxx.version().version_compare('<' + oldest_compilers.get(cxx.get_id(), '0'))
  error(
    'Bulkhead needs Clang 19+ or GCC 13+: @0@ @1@ miscompiles coroutines.'.format(cxx.get_id(), cxx.version()),
    'Install Clang 19 (apt install clang-19) and run: CXX=clang++-19 meson setup build',
  )
endif
if cxx.get_id() == 'gcc'
  # GCC warns of every fence under ThreadSanitizer, needed for race detection or not.
  add_project_arguments('-Wno-tsan', language: 'cpp')
  if get_option('unity') != 'off'
    # It takes the sources in a unity file for headers, where anonymous namespaces are suspect.
    add_project_arguments('-Wno-subobject-linkage', language: 'cpp')
  endif
endif
is_checked_build = get_option('optimization') in ['0', 'g'] or get_option('b_sanitize') != 'none'
if get_option('assertions').enabled() or (get_option('assertions').auto() and is_checked_build)
  add_project_arguments('-DBULKHEAD_ASSERTIONS', language: 'cpp')
endif
if get_option('inject_yields')
  add_project_arguments('-DBULKHEAD_INJECT_YIELDS', language: 'cpp')
endif

python = find_program('python3')
subdir('tools/packaging')

threads = dependency('threads')
hwloc = dependency('hwloc', version: '>=2.4', include_type: 'system')
liburing = dependency('liburing', version: '>=2.3', include_type: 'system')

public_headers = include_directories('include')
private_headers = include_directories('.')

core_sources = []
subdir('runtime')
subdir('io')

core = {
  'include_directories': [public_headers, private_headers],
  'dependencies': [threads, hwloc, liburing],
}

# For whatever links the library. A worker may still be destroying a plug-in's job after its result
# has been taken, so dlclose must leave the code in place.
link_args = ['-Wl,-z,nodelete']
pkgconfig_args = {'libraries': [threads, link_args]}

library_sources = core_sources
if get_option('default_library') != 'shared'
  # Plug-ins have copies of a static library. tools/packaging/prelink.py says how they come to use one.
  prelinked = custom_target(
    input: static_library(
      'bulkhead-parts',
      core_sources,
      cpp_args: ['-fvisibility=default', '-fno-lto'],
      pic: true,
      kwargs: core,
    ),
    output: ['bulkhead.o', 'bulkhead.exports'],
    command: [prelink, '@INPUT@', '@OUTPUT@', prelink_compiler],
    install: true,
    install_dir: [false, get_option('libdir')],
  )
  library_sources = prelinked[0]
  pkgconfig_args = {
    'libraries': [threads, link_args, '-Wl,@${exports}'],
    'variables': {'exports': '${libdir}/bulkhead.exports'},
    'uninstalled_variables': {'exports': prelinked[1].full_path()},
  }
  link_args += '-Wl,@' + prelinked[1].full_path()
endif

libbulkhead = library('bulkhead', library_sources, kwargs: core + installed_library)
bulkhead = declare_dependency(
  link_with: libbulkhead,
  link_args: link_args,
  include_directories: public_headers,
  dependencies: threads,
)
meson.override_dependency('bulkhead', bulkhead)

# For the tests that call what the shared library does not export.
bulkhead_internals = bulkhead
if is_shared
  bulkhead_internals = declare_dependency(
    link_with: static_library(
      'bulkhead-internals',
      objects: libbulkhead.extract_all_objects(recursive: true),
      build_by_default: false,
    ),
    include_directories: public_headers,
    dependencies: [threads, hwloc, liburing],
  )
endif

install_subdir('include/bulkhead', install_dir: get_option('includedir'))
install_data('tools/gdb/bulkhead.py', install_dir: get_option('datadir') / 'bulkhead/gdb')

# No -std flag here: it would override a consumer's later standard.
pkgconfig = import('pkgconfig')
pkgconfig.generate(
  libbulkhead,
  description: 'Pinned work-stealing workers and io_uring pools for C++20',
  kwargs: pkgconfig_args,
)

subdir('tools/tls')
subdir('bench')
subdir('tools')

# A project that takes Bulkhead as a subproject gets these only by asking.
examples_option = get_option('examples').disable_auto_if(meson.is_subproject())
tests_option = get_option('tests').disable_auto_if(meson.is_subproject())
if examples_option.allowed()
  subdir('examples')
endif
subdir('tests')
