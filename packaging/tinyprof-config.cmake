# find_package(tinyprof) gives the targets tinyprof::header, tinyprof::run and tinyprof::analyze, and the function
#
#   tinyprof_add_budget_test(NAME name COMMAND target-or-program [argument...]
#                            [MAX_PEAK size] [MAX_RSS size] [MAX_LOST size] [MAX_LEAKED size] [MAX_CALLS count]
#                            [MAX_BYTES size] [BUDGET file] [ALLOW reason]
#                            [BASELINE recording] [TOLERANCE percent] [SUPPRESSIONS file] [WORKING_DIRECTORY folder])
#
# which adds a CTest test that fails if the command fails or passes a limit. The recording stays in NAME.tinyprof.
cmake_policy(PUSH)
cmake_policy(VERSION 3.17...3.22)

if(NOT TARGET tinyprof::header)
  # The real path, as /lib may be a link to /usr/lib.
  get_filename_component(_tinyprof_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
  get_filename_component(_tinyprof_prefix "${_tinyprof_prefix}/../../.." ABSOLUTE)
  add_library(tinyprof::header INTERFACE IMPORTED)
  set_target_properties(tinyprof::header PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${_tinyprof_prefix}/include")
  add_executable(tinyprof::run IMPORTED)
  set_target_properties(tinyprof::run PROPERTIES IMPORTED_LOCATION "${_tinyprof_prefix}/bin/tinyprof-run")
  add_executable(tinyprof::analyze IMPORTED)
  set_target_properties(tinyprof::analyze PROPERTIES IMPORTED_LOCATION "${_tinyprof_prefix}/bin/tinyprof-analyze")
  unset(_tinyprof_prefix)
endif()

function(tinyprof_add_budget_test)
  set(paths BUDGET BASELINE SUPPRESSIONS)
  set(settings MAX_PEAK MAX_RSS MAX_LOST MAX_LEAKED MAX_CALLS MAX_BYTES TOLERANCE ALLOW ${paths})
  cmake_parse_arguments(PARSE_ARGV 0 ARG "" "NAME;WORKING_DIRECTORY;${settings}" "COMMAND")
  if(DEFINED ARG_UNPARSED_ARGUMENTS OR DEFINED ARG_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR
      "tinyprof_add_budget_test: unknown, or without a value: ${ARG_UNPARSED_ARGUMENTS} ${ARG_KEYWORDS_MISSING_VALUES}")
  endif()
  if(NOT DEFINED ARG_NAME OR NOT DEFINED ARG_COMMAND)
    message(FATAL_ERROR "tinyprof_add_budget_test needs NAME and COMMAND")
  endif()
  if(NOT "${ARG_MAX_PEAK}${ARG_MAX_RSS}${ARG_MAX_LOST}${ARG_MAX_LEAKED}${ARG_MAX_CALLS}${ARG_MAX_BYTES}${ARG_BUDGET}${ARG_BASELINE}"
     MATCHES ".")
    message(FATAL_ERROR "tinyprof_add_budget_test needs one of the MAX_ settings, BUDGET or BASELINE")
  endif()

  set(flags "")
  foreach(setting IN LISTS settings)
    if(DEFINED ARG_${setting})
      if(setting IN_LIST paths)
        get_filename_component(ARG_${setting} "${ARG_${setting}}" ABSOLUTE)
      endif()
      string(TOLOWER "--${setting}" flag)
      string(REPLACE "_" "-" flag "${flag}")
      list(APPEND flags "${flag}" "${ARG_${setting}}")
    endif()
  endforeach()

  # Not list(POP_FRONT), which would split an argument that holds a semicolon.
  list(GET ARG_COMMAND 0 program)
  if(TARGET "${program}")
    string(LENGTH "${program}" length)
    string(SUBSTRING "${ARG_COMMAND}" ${length} -1 arguments)
    set(ARG_COMMAND "$<TARGET_FILE:${program}>${arguments}")
  endif()
  if(NOT DEFINED ARG_WORKING_DIRECTORY)
    set(ARG_WORKING_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  endif()

  string(REPLACE "/" "_" recording "${ARG_NAME}.tinyprof")
  set(recording "${CMAKE_CURRENT_BINARY_DIR}/${recording}")
  add_test(NAME "${ARG_NAME}"
    COMMAND sh "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/budget-test.sh" "$<TARGET_FILE_DIR:tinyprof::run>" "${recording}"
            ${flags} -- ${ARG_COMMAND}
    WORKING_DIRECTORY "${ARG_WORKING_DIRECTORY}")
endfunction()

cmake_policy(POP)
