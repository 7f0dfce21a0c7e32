# The Lua scripts, as "scripts.hpp".
set(lua_dir "${PROJECT_SOURCE_DIR}/lua")
set(generated_dir "${CMAKE_CURRENT_BINARY_DIR}/generated")
file(GLOB_RECURSE lua_files CONFIGURE_DEPENDS "${lua_dir}/*.lua")
file(GLOB script_names CONFIGURE_DEPENDS RELATIVE "${lua_dir}" "${lua_dir}/*.lua")
list(TRANSFORM script_names REPLACE "\\.lua$" "")
list(JOIN script_names "," script_names)
add_custom_command(
  OUTPUT "${generated_dir}/scripts.hpp"
  COMMAND "${CMAKE_COMMAND}" "-DLUA_DIR=${lua_dir}" "-DNAMES=${script_names}" "-DOUTPUT=${generated_dir}/scripts.hpp"
          -P "${CMAKE_CURRENT_SOURCE_DIR}/cmake/embed_lua.cmake"
  DEPENDS ${lua_files} cmake/embed_lua.cmake
  COMMENT "Embedding the Lua scripts"
  VERBATIM)
add_custom_target(redislock_scripts DEPENDS "${generated_dir}/scripts.hpp")

# redislock::redislock
file(GLOB sources CONFIGURE_DEPENDS *.cpp group/*.cpp lease/*.cpp route/*.cpp net/*.cpp observe/*.cpp support/*.cpp)
if(REDISLOCK_WITH_TLS)
  list(FILTER sources EXCLUDE REGEX "/net/tls_absent\\.cpp$")
else()
  list(FILTER sources EXCLUDE REGEX "/net/tls_openssl\\.cpp$")
endif()
add_library(redislock ${sources} "${generated_dir}/scripts.hpp")
add_library(redislock::redislock ALIAS redislock)
add_dependencies(redislock redislock_scripts)
set_target_properties(redislock PROPERTIES LINKER_LANGUAGE CXX)
target_include_directories(redislock PRIVATE "${generated_dir}")
target_link_libraries(redislock PRIVATE fmt::fmt)
if(REDISLOCK_WITH_TLS)
  target_link_libraries(redislock PRIVATE OpenSSL::SSL OpenSSL::Crypto)
endif()

# redislock::testing stands apart from the library, so that it can judge it.
file(GLOB testing_sources CONFIGURE_DEPENDS testing/*.cpp)
add_library(redislock_testing ${testing_sources})
add_library(redislock::testing ALIAS redislock_testing)
set_target_properties(redislock_testing PROPERTIES EXPORT_NAME testing)

foreach(target IN ITEMS redislock redislock_testing)
  redislock_configure_target(${target})
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR})
  # Without this, position-independent code may not inline one of its own functions into another.
  target_compile_options(${target} PRIVATE $<$<PLATFORM_ID:Linux>:-fno-semantic-interposition>)
  target_include_directories(${target}
    PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>"
    PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
  target_link_libraries(${target} PUBLIC Threads::Threads PRIVATE redislock::hiredis)
endforeach()

include(cmake/install.cmake)
