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

libbulkhead_bench = library(
  'bulkhead-bench',
  harness_sources,
  include_directories: [public_headers, private_headers],
  # Headers alone, so that neither shows in the pkg-config file.
  dependencies: [
    threads,
    cli11.partial_dependency(compile_args: true, includes: true),
    nlohmann_json.partial_dependency(compile_args: true, includes: true),
  ],
  version: meson.project_version(),
  install: true,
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
