find_package(GTest REQUIRED CONFIG)
include(GoogleTest)

set(REDISLOCK_TEST_FILES "" CACHE STRING "Compile only the test files whose path below tests/ matches this regex")

# The test main, the fault injectors and the fixtures that suites share.
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(redislock_test_support STATIC ${support_sources})
redislock_configure_target(redislock_test_support)
target_include_directories(redislock_test_support
  PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/src" "${PROJECT_BINARY_DIR}/src/generated")
target_compile_definitions(redislock_test_support PUBLIC
  REDISLOCK_WITH_TLS=$<BOOL:${REDISLOCK_WITH_TLS}>
  REDISLOCK_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(redislock_test_support
  PUBLIC redislock::redislock redislock::testing redislock::hiredis fmt::fmt GTest::gmock GTest::gtest)
target_precompile_headers(redislock_test_support PRIVATE
  <gmock/gmock.h> <gtest/gtest.h> <algorithm> <atomic> <chrono> <condition_variable> <filesystem> <functional>
  <future> <map> <memory> <mutex> <optional> <random> <shared_mutex> <stop_token> <string> <thread> <vector>)

# Preloaded into redis-server, so it is built without sanitizers.
add_library(redislock_wall_clock MODULE support/preload/wall_clock.cpp)
target_compile_features(redislock_wall_clock PRIVATE cxx_std_20)
add_dependencies(redislock_test_support redislock_wall_clock)
set_source_files_properties(support/wall_clock.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_DEFINITIONS REDISLOCK_WALL_CLOCK_MODULE="$<TARGET_FILE:redislock_wall_clock>")

# Optimising test code would take longer than running it. The proxy is the exception, as it is on the timed path.
target_compile_options(redislock_test_support PRIVATE -O0)
set_source_files_properties(support/proxy.cpp support/proxy_link.cpp
  PROPERTIES COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)

# redislock_add_gtest(<target> <source>...)
#
# Adds a GoogleTest executable that links the library, redislock::testing and tests/support (which has main), and
# registers each of its tests with CTest, labelled with the name of the target.
function(redislock_add_gtest target)
  add_executable(${target} ${ARGN})
  redislock_configure_target(${target})
  target_compile_options(${target} PRIVATE -O0)
  target_link_libraries(${target} PRIVATE redislock_test_support)
  target_precompile_headers(${target} REUSE_FROM redislock_test_support)
  gtest_discover_tests(${target}
    DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
    PROPERTIES TIMEOUT 120 LABELS ${target})
endfunction()

# The slowest tests come first, so that a parallel run does not end by waiting for them.
add_subdirectory(chaos)
foreach(suite IN ITEMS faults integration unit)
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" ${suite}/*.cpp)
  if(REDISLOCK_TEST_FILES)
    list(FILTER sources INCLUDE REGEX "${REDISLOCK_TEST_FILES}")
  endif()
  if(sources)
    redislock_add_gtest(${suite}_tests ${sources})
  endif()
endforeach()

foreach(folder IN ITEMS asio bench cli docs fuzz)
  add_subdirectory(${folder})
endforeach()
