cmake_minimum_required(VERSION 3.22)
project(redislock VERSION 1.0.0 DESCRIPTION "Distributed locks on Redis for C++20" LANGUAGES CXX)

get_property(redislock_multi_config GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT redislock_multi_config)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

find_package(OpenSSL 1.1.1 QUIET)

option(REDISLOCK_WITH_TLS "Support rediss:// through OpenSSL" ${OPENSSL_FOUND})
option(REDISLOCK_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(REDISLOCK_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(REDISLOCK_BUILD_CLI "Build the redislock command" ${PROJECT_IS_TOP_LEVEL})
option(REDISLOCK_WERROR "Treat compiler warnings as errors" OFF)
set(REDISLOCK_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined or thread")

include(GNUInstallDirs)
include(src/cmake/dependencies.cmake)
include(src/cmake/targets.cmake)

# Installed programs and libraries find their neighbours wherever the prefix is moved.
if(BUILD_SHARED_LIBS AND NOT DEFINED CMAKE_INSTALL_RPATH)
  file(RELATIVE_PATH redislock_bin_to_lib "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
  set(CMAKE_INSTALL_RPATH "$<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>/${redislock_bin_to_lib}")
endif()

add_subdirectory(src)

if(REDISLOCK_BUILD_TESTS)
  enable_testing()
endif()
if(REDISLOCK_BUILD_CLI)
  add_subdirectory(src/cli)
endif()
if(REDISLOCK_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(REDISLOCK_BUILD_TESTS)
  add_subdirectory(tests)
endif()
