# Each test_*.c is one cmocka program and one CTest test. Every other source here is a helper that
# all of them may use, as they may use every layer.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
get_property(layers GLOBAL PROPERTY WARREN_LAYERS)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE OFF)

file(GLOB tests CONFIGURE_DEPENDS test_*.c)
file(GLOB helpers CONFIGURE_DEPENDS *.c)
file(GLOB basics unit.c fake_disk.c manual_worker.c store_rig.c)
list(REMOVE_ITEM helpers ${tests} ${basics})

# These link few layers, so that every run can afford to build them under ThreadSanitizer.
set(quick_thread_tests test_logs test_store_files test_worker)
add_library(unit_basics STATIC ${basics})
target_link_libraries(unit_basics PUBLIC store node PkgConfig::CMOCKA)
add_custom_target(quick_thread_tests DEPENDS ${quick_thread_tests})

add_library(unit_support STATIC ${helpers})
target_link_libraries(unit_support PUBLIC unit_basics ${layers})
# Where scripts/setup puts etcd if the machine has none.
target_compile_definitions(unit_support PRIVATE WARREN_TOOLS_DIR="${PROJECT_BINARY_DIR}/../tools")

foreach(source IN LISTS tests)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  add_test(NAME ${name} COMMAND ${name})
  if(name IN_LIST quick_thread_tests)
    target_link_libraries(${name} PRIVATE unit_basics)
    set_tests_properties(${name} PROPERTIES LABELS quick_thread_tests)
  else()
    target_link_libraries(${name} PRIVATE unit_support)
  endif()
  set_tests_properties(${name} PROPERTIES TIMEOUT 120 ENVIRONMENT G_SLICE=always-malloc)
endforeach()

add_subdirectory(simulation)
