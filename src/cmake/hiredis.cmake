# Defines redislock::hiredis if hiredis is installed. The installed package includes this file too.

if(TARGET redislock::hiredis)
  return()
endif()

# No version is asked for: the version file of 1.x rejects a request for 0.14, and 1.0 and 1.1 have none.
if(NOT TARGET hiredis::hiredis)
  find_package(hiredis CONFIG QUIET)
endif()

if(TARGET hiredis::hiredis)
  add_library(redislock::hiredis INTERFACE IMPORTED)
  set_target_properties(redislock::hiredis PROPERTIES INTERFACE_LINK_LIBRARIES hiredis::hiredis)
  return()
endif()

# Debian's 0.14 has no usable CMake package.
find_path(REDISLOCK_HIREDIS_INCLUDE_DIR hiredis/hiredis.h)
find_library(REDISLOCK_HIREDIS_LIBRARY hiredis)
mark_as_advanced(REDISLOCK_HIREDIS_INCLUDE_DIR REDISLOCK_HIREDIS_LIBRARY)
if(REDISLOCK_HIREDIS_INCLUDE_DIR AND REDISLOCK_HIREDIS_LIBRARY)
  add_library(redislock::hiredis UNKNOWN IMPORTED)
  set_target_properties(redislock::hiredis PROPERTIES
    IMPORTED_LOCATION "${REDISLOCK_HIREDIS_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${REDISLOCK_HIREDIS_INCLUDE_DIR}")
endif()
