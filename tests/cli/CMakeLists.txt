if(NOT TARGET redislock_cli)
  return()
endif()

redislock_add_gtest(cli_tests tool.cpp run_test.cpp operate_test.cpp)
add_dependencies(cli_tests redislock_cli)
set_source_files_properties(tool.cpp PROPERTIES
  COMPILE_DEFINITIONS REDISLOCK_PROGRAM="$<TARGET_FILE:redislock_cli>"
  SKIP_PRECOMPILE_HEADERS ON)
