# The parts that are pure functions, which the tests link too.
command_logic = declare_dependency(
  link_with: static_library(
    'command-logic',
    'advice.cpp',
    'advice_text.cpp',
    'arithmetic.cpp',
    'doubts.cpp',
    'evidence.cpp',
    'format.cpp',
    'saturation_rules.cpp',
    'scaling_rules.cpp',
    'usage.cpp',
    'view.cpp',
    include_directories: [public_headers, private_headers],
    build_by_default: false,
  ),
  dependencies: admin_internals,
)

bulkhead_command = executable(
  'bulkhead',
  'client.cpp',
  'commands.cpp',
  'json_output.cpp',
  'main.cpp',
  'observe.cpp',
  'stacks.cpp',
  'terminal.cpp',
  'topo.cpp',
  cpp_args: '-DBULKHEAD_VERSION="@0@"'.format(meson.project_version()),
  include_directories: include_directories(llvm_folders[0], is_system: true),
  dependencies: [command_logic, admin_json, command_cli11, libdw, llvm_demangle],
  kwargs: installed_program,
)
installed_programs += bulkhead_command
