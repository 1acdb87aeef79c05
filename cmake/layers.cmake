# warren_layer(FOLDER DEPENDENCY...) makes a library of FOLDER, named after its last component.
#
# The source root is on no include path. Each layer publishes a directory that holds only a link
# to its own folder, so including a header of a layer that is not a dependency fails to compile.
# check_includes.cmake refuses the relative and absolute paths that would get round that, and
# another folder's *internal.h. Tests are not checked.
function(warren_layer folder)
  cmake_path(GET folder FILENAME name)
  cmake_path(GET folder PARENT_PATH parent)
  set(view ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${view}/${parent})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${view}/${folder} SYMBOLIC)

  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.[ch])
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  add_library(${name} STATIC ${sources})
  warren_check_includes(${name} ${sources})
  target_include_directories(${name} PUBLIC ${view})
  target_link_libraries(${name} PUBLIC ${ARGN})
  set_property(GLOBAL APPEND PROPERTY WARREN_LAYERS ${name})
endfunction()

# warren_program(NAME FOLDER DEPENDENCY...) builds and installs FOLDER/main.c as NAME.
function(warren_program name folder)
  add_executable(${name} ${PROJECT_SOURCE_DIR}/${folder}/main.c)
  warren_check_includes(${name} ${PROJECT_SOURCE_DIR}/${folder}/main.c)
  target_link_libraries(${name} PRIVATE ${ARGN})
  install(TARGETS ${name})
endfunction()

# warren_check_includes(TARGET FILE...) checks the files each time that the target is linked.
function(warren_check_includes target)
  add_custom_command(TARGET ${target} PRE_LINK VERBATIM
    COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/check_includes.cmake ${ARGN})
endfunction()
