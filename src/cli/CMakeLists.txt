# The redislock command. It sees the public API only.

find_package(CLI11 2 QUIET CONFIG)
if(NOT CLI11_FOUND OR NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(STATUS "The redislock command is not built: it needs Linux and CLI11 2 (libcli11-dev on Debian and Ubuntu)")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(redislock_cli ${sources})
redislock_configure_target(redislock_cli)
set_target_properties(redislock_cli PROPERTIES
  OUTPUT_NAME redislock
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
target_link_libraries(redislock_cli PRIVATE redislock::redislock fmt::fmt CLI11::CLI11)

# Optimising CLI11 would double the time to compile it, for code that runs once.
set_source_files_properties(arguments.cpp PROPERTIES
  COMPILE_OPTIONS -O0
  COMPILE_DEFINITIONS REDISLOCK_VERSION="${PROJECT_VERSION}")

install(TARGETS redislock_cli)
