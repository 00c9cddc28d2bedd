# Without one of its libraries, each of these two is left out, with all that uses it.
bulkhead_admin = disabler()
bulkhead_command = disabler()

admin_option = get_option('admin')
tomlplusplus = dependency('tomlplusplus', version: '>=3.3', include_type: 'system', required: admin_option)
httplib = dependency('cpp-httplib', 'httplib', version: '>=0.11.4', include_type: 'system', required: admin_option)
prometheus = dependency('prometheus-cpp-core', include_type: 'system', required: admin_option)
admin_json = dependency('nlohmann_json', version: '>=3.9', include_type: 'system', required: admin_option)
if not (tomlplusplus.found() and httplib.found() and prometheus.found() and admin_json.found())
  subdir_done()
endif
subdir('admin')

command_cli11 = dependency('CLI11', include_type: 'system', required: admin_option)
libdw = dependency('libdw', include_type: 'system', required: admin_option)
# The demangler of libstdc++ fails on the constraints that Clang writes into names from version 18.
# Meson's dependency('llvm') knows no llvm-config that is newer than Meson itself.
llvm_config = find_program(
  ['llvm-config-19', 'llvm-config-20', 'llvm-config-21', 'llvm-config'],
  version: '>=18',
  required: admin_option,
)
if not llvm_config.found()
  subdir_done()
endif
llvm_folders = run_command(llvm_config, '--includedir', '--libdir', check: true).stdout().split('\n')
llvm_demangle = cxx.find_library('LLVMDemangle', dirs: llvm_folders[1], static: true, required: admin_option)
if command_cli11.found() and libdw.found() and llvm_demangle.found()
  subdir('command')
endif
