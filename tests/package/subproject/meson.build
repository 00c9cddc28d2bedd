# A user's project. check-source adds consumer.cpp and subprojects/bulkhead.wrap to a copy of it.
project('consumer', 'cpp', default_options: 'cpp_std=c++20')

executable('consumer', 'consumer.cpp', dependencies: dependency('bulkhead'))
