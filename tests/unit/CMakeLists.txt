# Each test_*.c is one cmocka program and one CTest test. Every other source here is a helper that
# all of them may use, as they may use every layer.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
get_property(layers GLOBAL PROPERTY WARREN_LAYERS)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE OFF)

file(GLOB tests CONFIGURE_DEPENDS test_*.c)
file(GLOB helpers CONFIGURE_DEPENDS *.c)
list(REMOVE_ITEM helpers ${tests})

add_library(unit_support STATIC ${helpers})
target_link_libraries(unit_support PUBLIC ${layers} PkgConfig::CMOCKA)
# Where scripts/setup puts etcd if the machine has none.
target_compile_definitions(unit_support PRIVATE WARREN_TOOLS_DIR="${PROJECT_BINARY_DIR}/../tools")

foreach(source IN LISTS tests)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE unit_support)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 120 ENVIRONMENT G_SLICE=always-malloc)
endforeach()

add_subdirectory(simulation)
