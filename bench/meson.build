# Without these two, the harness and all that uses it are left out.
cli11 = dependency('CLI11', include_type: 'system', required: get_option('bench'), disabler: true)
nlohmann_json = dependency(
  'nlohmann_json',
  version: '>=3.9',
  include_type: 'system',
  required: get_option('bench'),
  disabler: true,
)

subdir('harness')

# Compiled apart, because Meson lists a library's dependencies in its pkg-config file, and users
# need neither of these header-only ones.
harness = static_library(
  'harness',
  harness_sources,
  include_directories: [public_headers, private_headers],
  dependencies: [threads, cli11, nlohmann_json],
  # Renamed, or the linker would merge their inline functions with those of a program's own version.
  cpp_args: ['-DCLI=bulkhead_CLI', '-Dnlohmann=bulkhead_nlohmann'],
  pic: true,
)
libbulkhead_bench = library(
  'bulkhead-bench',
  objects: harness.extract_all_objects(recursive: false),
  dependencies: threads,
  kwargs: installed_library,
)
bulkhead_bench = declare_dependency(
  link_with: libbulkhead_bench,
  include_directories: public_headers,
  dependencies: threads,
)
meson.override_dependency('bulkhead-bench', bulkhead_bench)
pkgconfig.generate(
  libbulkhead_bench,
  description: 'Cycle-accurate benchmark harness for C++20',
  libraries: threads,
)

executable(
  'harness-proof',
  'harness/proof.cpp',
  dependencies: bulkhead_bench,
  override_options: 'optimization=2',
  build_by_default: not meson.is_subproject(),
)

suite_option = get_option('suite').disable_auto_if(meson.is_subproject())
if suite_option.require(cli11.found() and nlohmann_json.found(), error_message: 'it needs the harness').allowed()
  subdir('suite')
endif

if get_option('manycore').allowed()
  subdir('manycore')
endif
