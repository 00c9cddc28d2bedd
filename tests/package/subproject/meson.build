# A user's project. check-source adds the sources and subprojects/bulkhead.wrap to a copy of it.
project('consumer', 'cpp', default_options: 'cpp_std=c++20')

bulkhead = dependency('bulkhead')
executable('consumer', 'consumer.cpp', dependencies: bulkhead)

dl = meson.get_compiler('cpp').find_library('dl')
executable('host', 'plugins/host.cpp', 'plugins/owner.cpp', dependencies: [bulkhead, dl])
executable('bare-host', 'plugins/host.cpp', dependencies: dl)
foreach plugin : ['owner', 'guest']
  shared_module(plugin, f'plugins/@plugin@.cpp', dependencies: bulkhead, gnu_symbol_visibility: 'hidden')
endforeach
