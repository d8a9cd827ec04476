# What is installed beside the programs, and the two packages.
file(GLOB sources CONFIGURE_DEPENDS describe/*.cpp)
add_executable(tinyprof_describe ${sources})
set_target_properties(tinyprof_describe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(tinyprof_describe PRIVATE ${TINYPROF_WARNINGS} -O0) # It runs once.
target_link_libraries(tinyprof_describe PRIVATE analyzer_cli runner_cli absl::strings)
tinyprof_unity(tinyprof_describe)

set(share ${PROJECT_BINARY_DIR}/share)
add_custom_command(OUTPUT ${share}/man/man1/tinyprof-run.1
  COMMAND tinyprof_describe ${share}
  DEPENDS tinyprof_describe
  COMMENT "Writing the manual pages and completions"
  VERBATIM)
add_custom_target(tinyprof_documents ALL DEPENDS ${share}/man/man1/tinyprof-run.1)
install(DIRECTORY ${share}/ DESTINATION share)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md DESTINATION share/doc/tinyprof)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION share/doc/tinyprof)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(tinyprof-config-version.cmake COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES tinyprof-config.cmake budget-test.sh ${CMAKE_CURRENT_BINARY_DIR}/tinyprof-config-version.cmake
  DESTINATION lib/cmake/tinyprof)

# The tarball's bin/ holds copies of this. It has no libc, so any flag that would call into one is taken back.
add_executable(tinyprof_launcher launcher/main.cpp launcher/${TINYPROF_ARCH}/start.S)
set_target_properties(tinyprof_launcher PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(tinyprof_launcher PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(tinyprof_launcher PRIVATE BUNDLED_FOLDER="../lib/tinyprof/bundled")
target_compile_options(tinyprof_launcher PRIVATE ${TINYPROF_WARNINGS} -O2 -fno-builtin -fno-exceptions -fno-sanitize=all
  -fno-stack-protector -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS -fno-lto)
target_link_options(tinyprof_launcher PRIVATE -fno-sanitize=all -nostdlib -static -s)

# The .deb needs this distribution's shared libraries, so it carries its name.
cmake_host_system_information(RESULT distribution QUERY DISTRIB_ID DISTRIB_VERSION_ID)
string(REPLACE ";" "" distribution "${distribution}")
set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_FILE_NAME tinyprof-${PROJECT_VERSION}-linux-x86_64)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_CONTACT "The tinyprof project")
set(CPACK_PACKAGE_DESCRIPTION "tinyprof records every allocation of an unmodified program, and tells which line\n\
caused which memory, from new through malloc down to the kernel's pages.")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PRE_BUILD_SCRIPTS
  ${CMAKE_CURRENT_SOURCE_DIR}/debian-layout.cmake ${CMAKE_CURRENT_SOURCE_DIR}/tarball-layout.cmake)
set(CPACK_TINYPROF_LAUNCHER ${CMAKE_CURRENT_BINARY_DIR}/tinyprof_launcher)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_RELEASE 1~${distribution})
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# Optional: names inside libc, and what --debuginfod and the check of the unwinder open with dlopen.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libc6-dbg, libdebuginfod1, libunwind8")
include(CPack)
