# Run by CPack on the staged files. The tarball carries its libraries.
if(CPACK_GENERATOR STREQUAL "TGZ")
  execute_process(
    COMMAND "${CMAKE_CURRENT_LIST_DIR}/bundle" "${CPACK_TEMPORARY_INSTALL_DIRECTORY}" "${CPACK_TINYPROF_LAUNCHER}"
    COMMAND_ERROR_IS_FATAL ANY)
endif()
