# Installs the libraries, the headers, the CMake package and the pkg-config files. No absolute path is recorded.

include(CMakePackageConfigHelpers)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/redislock")
get_target_property(library_type redislock TYPE)

install(TARGETS redislock redislock_testing EXPORT redislock-targets)
install(DIRECTORY "${PROJECT_SOURCE_DIR}/include/redislock" TYPE INCLUDE)
install(FILES "${PROJECT_SOURCE_DIR}/LICENSE" TYPE DOC)
install(EXPORT redislock-targets NAMESPACE redislock:: DESTINATION "${package_dir}")

configure_file("${CMAKE_CURRENT_LIST_DIR}/redislock-config.cmake.in" redislock-config.cmake @ONLY)
write_basic_package_version_file(redislock-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES
  "${CMAKE_CURRENT_BINARY_DIR}/redislock-config.cmake"
  "${CMAKE_CURRENT_BINARY_DIR}/redislock-config-version.cmake"
  "${CMAKE_CURRENT_LIST_DIR}/hiredis.cmake"
  DESTINATION "${package_dir}")

function(redislock_install_pkg_config name library description dependencies)
  file(RELATIVE_PATH include_dir "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
  # With only a static library installed, its dependencies are needed whether or not --static is given.
  if(library_type STREQUAL "STATIC_LIBRARY")
    set(requires "Requires: ${dependencies}")
  else()
    set(requires "Requires.private: ${dependencies}")
  endif()
  configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/redislock.pc.in" ${name}.pc @ONLY)
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/${name}.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
endfunction()

set(modules "hiredis fmt")
if(REDISLOCK_WITH_TLS)
  string(APPEND modules " libssl libcrypto")
endif()
redislock_install_pkg_config(redislock redislock "${PROJECT_DESCRIPTION}" "${modules}")
redislock_install_pkg_config(redislock-testing redislock_testing "Throwaway Redis servers for tests" hiredis)
