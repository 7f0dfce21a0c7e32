# Each folder with a main.cpp is one program, example_NAME. `examples/run NAME` builds and runs it.

# Those that need a further library are left out where it is missing.
find_package(SQLite3 QUIET)
find_path(REDISLOCK_ASIO_INCLUDE_DIR asio.hpp DOC "The folder that has standalone Asio's asio.hpp")

add_library(examples_staging STATIC staging.cpp)
redislock_configure_target(examples_staging)
target_include_directories(examples_staging PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(examples_staging PUBLIC redislock::redislock redislock::testing fmt::fmt)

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
  redislock_configure_target(example_${name})
  # The examples spend their time waiting, so optimising them would only slow the build.
  target_compile_options(example_${name} PRIVATE -O0)
  target_link_libraries(example_${name} PRIVATE examples_staging)

  if(name MATCHES "^order_dedup")
    target_link_libraries(example_${name} PRIVATE SQLite::SQLite3)
  elseif(name STREQUAL "payment_server")
    target_include_directories(example_${name} SYSTEM PRIVATE "${REDISLOCK_ASIO_INCLUDE_DIR}")
  endif()
endforeach()
