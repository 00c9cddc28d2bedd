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
foreach(part IN LISTS PARTS)
  add_executable(${part}_consumer ${part}_consumer.cpp)
  target_link_libraries(${part}_consumer PRIVATE bulkhead::${part})
endforeach()
