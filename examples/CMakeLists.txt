# Each folder with a main.cpp is one program, example_NAME. `examples/run NAME` builds and runs it.

# Those that need a further library are left out where it is missing.
find_package(SQLite3 QUIET)
find_path(REDISLOCK_ASIO_INCLUDE_DIR asio.hpp DOC "The folder that has standalone Asio's asio.hpp")

function(configure_example target)
  redislock_configure_target(${target})
  # The examples spend their time waiting, so optimising them would only slow the build.
  target_compile_options(${target} PRIVATE -O0)
endfunction()

add_library(examples_staging STATIC staging.cpp)
configure_example(examples_staging)
target_include_directories(examples_staging PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(examples_staging PUBLIC redislock::redislock redislock::testing fmt::fmt)

if(SQLite3_FOUND)
  add_library(examples_orders STATIC orders/demo.cpp orders/ledger.cpp)
  configure_example(examples_orders)
  target_link_libraries(examples_orders PRIVATE examples_staging SQLite::SQLite3)
endif()

file(GLOB mains CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */main.cpp)
foreach(main IN LISTS mains)
  cmake_path(GET main PARENT_PATH name)
  if(name MATCHES "^order_dedup" AND NOT SQLite3_FOUND)
    message(STATUS "Skipping the example ${name}: SQLite was not found")
    continue()
  elseif(name STREQUAL "payment_server" AND NOT REDISLOCK_ASIO_INCLUDE_DIR)
    message(STATUS "Skipping the example ${name}: Asio was not found")
    continue()
  endif()

  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_executable(example_${name} ${sources})
  configure_example(example_${name})
  target_link_libraries(example_${name} PRIVATE examples_staging)

  if(name MATCHES "^order_dedup")
    target_link_libraries(example_${name} PRIVATE examples_orders)
  elseif(name STREQUAL "payment_server")
    target_include_directories(example_${name} SYSTEM PRIVATE "${REDISLOCK_ASIO_INCLUDE_DIR}")
  endif()
endforeach()
