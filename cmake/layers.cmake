# warren_layer(FOLDER DEPENDENCY...) makes a library of FOLDER, named after its last component.
#
# The source root is on no include path. Each layer publishes a directory that holds only a link
# to its own folder, so including a header of a layer that is not a dependency fails to compile.
function(warren_layer folder)
  cmake_path(GET folder FILENAME name)
  cmake_path(GET folder PARENT_PATH parent)
  set(view ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${view}/${parent})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${view}/${folder} SYMBOLIC)

  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${view})
  target_link_libraries(${name} PUBLIC ${ARGN})
  set_property(GLOBAL APPEND PROPERTY WARREN_LAYERS ${name})
endfunction()

# warren_program(NAME FOLDER DEPENDENCY...) builds and installs FOLDER/main.c as NAME.
function(warren_program name folder)
  add_executable(${name} ${PROJECT_SOURCE_DIR}/${folder}/main.c)
  target_link_libraries(${name} PRIVATE ${ARGN})
  install(TARGETS ${name})
endfunction()
