# A user's project. VERSION is the installed one, and PARTS the optional libraries that came with it.
cmake_minimum_required(VERSION 3.19)
project(consumer CXX)
separate_arguments(PARTS)

foreach(request "99" "${VERSION}.1" "0...<${VERSION}" "${VERSION};COMPONENTS;no_such_part")
  find_package(bulkhead ${request} QUIET)
  if(bulkhead_FOUND)
    message(FATAL_ERROR "Version ${VERSION} was taken for ${request}")
  endif()
endforeach()

find_package(bulkhead REQUIRED)
find_package(bulkhead 0...99 REQUIRED)
find_package(bulkhead ${VERSION} EXACT REQUIRED COMPONENTS ${PARTS})

add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE bulkhead::bulkhead)

add_executable(host plugins/host.cpp plugins/owner.cpp)
target_link_libraries(host PRIVATE bulkhead::bulkhead ${CMAKE_DL_LIBS})
add_executable(bare_host plugins/host.cpp)
target_compile_features(bare_host PRIVATE cxx_std_20)
target_link_libraries(bare_host PRIVATE ${CMAKE_DL_LIBS})
foreach(plugin owner guest)
  add_library(${plugin} MODULE plugins/${plugin}.cpp)
  target_link_libraries(${plugin} PRIVATE bulkhead::bulkhead)
endforeach()

foreach(part IN LISTS PARTS)
  add_executable(${part}_consumer ${part}_consumer.cpp)
  target_link_libraries(${part}_consumer PRIVATE bulkhead::${part})
endforeach()
