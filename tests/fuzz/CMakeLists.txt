# Each NAME_fuzzer.cpp is a libFuzzer program, and a short seeded run of it is a test. NAME.dict, if there is one,
# lists words of its input.
if(NOT CMAKE_CXX_COMPILER_ID MATCHES "Clang" OR REDISLOCK_SANITIZE MATCHES "thread")
  return()
endif()

include(CheckCXXSourceCompiles)
set(CMAKE_REQUIRED_LINK_OPTIONS -fsanitize=fuzzer)
check_cxx_source_compiles([[extern "C" int LLVMFuzzerTestOneInput(const char*, unsigned long) { return 0; }]]
  REDISLOCK_HAVE_LIBFUZZER)
if(NOT REDISLOCK_HAVE_LIBFUZZER)
  return()
endif()

# The parsers once more, with the coverage counters that guide the search. They take the place of the library's.
set(parsers net/census net/parameters net/replication net/url route/replies support/parse_duration)
list(TRANSFORM parsers REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/\\0.cpp")
add_library(redislock_fuzzed OBJECT ${parsers})
redislock_configure_target(redislock_fuzzed)
target_compile_options(redislock_fuzzed PUBLIC -fsanitize=fuzzer-no-link)
target_link_options(redislock_fuzzed INTERFACE -fsanitize=fuzzer LINKER:--allow-multiple-definition)
target_include_directories(redislock_fuzzed PUBLIC "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(redislock_fuzzed PUBLIC redislock::redislock fmt::fmt)

file(GLOB fuzzers CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *_fuzzer.cpp)
list(TRANSFORM fuzzers REPLACE "_fuzzer\\.cpp$" "")
foreach(name IN LISTS fuzzers)
  add_executable(${name}_fuzzer ${name}_fuzzer.cpp)
  redislock_configure_target(${name}_fuzzer)
  target_link_libraries(${name}_fuzzer PRIVATE redislock_fuzzed)

  set(arguments -seed=1 -max_total_time=3 -verbosity=0 -print_final_stats=1)
  if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/${name}.dict")
    list(APPEND arguments "-dict=${CMAKE_CURRENT_SOURCE_DIR}/${name}.dict")
  endif()
  add_test(NAME Fuzz.${name} COMMAND ${name}_fuzzer ${arguments})
  set_tests_properties(Fuzz.${name} PROPERTIES TIMEOUT 120 LABELS fuzz)
endforeach()
