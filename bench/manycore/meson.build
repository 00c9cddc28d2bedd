symbolizer = find_program(
  'llvm-symbolizer-' + cxx.version().split('.')[0],
  'llvm-symbolizer',
  required: false,
)
needs = {
  'x86-64': host_machine.cpu_family() == 'x86_64',
  'Clang': cxx.get_id() == 'clang',
  'a build without sanitizers': get_option('b_sanitize') == 'none',
  'a native build': not meson.is_cross_build(),
  'CLI11 and nlohmann-json': cli11.found() and nlohmann_json.found(),
  'llvm-symbolizer (apt install llvm-19)': symbolizer.found(),
}
foreach need, is_met : needs
  if not get_option('manycore').require(is_met, error_message: 'it needs ' + need).allowed()
    message('The many-core simulator is left out: it needs @0@.'.format(need))
    subdir_done()
  endif
endforeach

# The figures must not depend on the type of the build.
fixed_options = ['optimization=2', 'debug=false', 'b_lto=false']
fixed_args = [
  '-DNDEBUG',
  '-UBULKHEAD_ASSERTIONS',
  '-UBULKHEAD_INJECT_YIELDS',
  '-U_FORTIFY_SOURCE',
  '-U_GLIBCXX_ASSERTIONS',
  '-fno-pie',
]
one_unit = ['unity=on', 'unity_size=1000']

# Only the compiler hears of the sanitizer. Its calls go to hooks.cpp, not to its own runtime.
instrumented_args = fixed_args + [
  '-fsanitize=thread',
  '-mllvm=-tsan-instrument-func-entry-exit=0',
  '-mllvm=-tsan-handle-cxx-exceptions=0',
  '-gline-tables-only',
  '-include' + meson.current_source_dir() / 'prelude.hpp',
]

manycore_library = static_library(
  'manycore-library',
  core_sources,
  cpp_args: instrumented_args,
  override_options: fixed_options + one_unit,
  pic: false,
  kwargs: core,
)

# One unit, so that the cache model inlines into the hooks.
manycore_machine = static_library(
  'manycore-machine',
  'cache.cpp',
  'fibres.cpp',
  'hooks.cpp',
  'kernel.cpp',
  'pthreads.cpp',
  'simulator.cpp',
  cpp_args: fixed_args,
  include_directories: private_headers,
  dependencies: liburing,
  override_options: fixed_options + one_unit,
  pic: false,
)

manycore_command = static_library(
  'manycore-command',
  'main.cpp',
  'report.cpp',
  'run.cpp',
  'symbols.cpp',
  cpp_args: '-DMANYCORE_SYMBOLIZER="@0@"'.format(symbolizer.full_path()),
  include_directories: private_headers,
  dependencies: [cli11, nlohmann_json, liburing],
  override_options: ['optimization=0', 'b_lto=false'],
)

wrapped = []
foreach name : ['queue_init_params', 'submit', 'submit_and_get_events', 'submit_and_wait']
  wrapped += '-Wl,--wrap=io_uring_' + name
endforeach

# The instrumented objects come first, since the linker keeps the first copy of an inline function.
bulkhead_manycore = executable(
  'bulkhead-manycore',
  'coordination_scenarios.cpp',
  'fork_scenarios.cpp',
  'io_scenarios.cpp',
  'job_scenarios.cpp',
  'load.cpp',
  'scenarios.cpp',
  'wake_scenarios.cpp',
  cpp_args: instrumented_args,
  link_whole: [manycore_library, manycore_machine, manycore_command],
  link_args: ['-no-pie', wrapped],
  dependencies: [threads, hwloc, liburing, cxx.find_library('dl', required: false)],
  include_directories: [public_headers, private_headers],
  export_dynamic: true,
  override_options: fixed_options + one_unit,
)

test('manycore-budgets', bulkhead_manycore, args: '--check', suite: 'manycore', timeout: 120)
foreach name : ['planted', 'repeatable']
  test('manycore-' + name, find_program('check-' + name), args: bulkhead_manycore, suite: 'manycore')
endforeach
