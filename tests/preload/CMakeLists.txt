# Loaded ahead of a sanitizer's runtime, so it must not need one.
set_property(DIRECTORY PROPERTY COMPILE_OPTIONS -Wall -Wextra -Wshadow -U_FORTIFY_SOURCE)
set_property(DIRECTORY PROPERTY LINK_OPTIONS "")
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE OFF)

add_library(faulty_disk MODULE faulty_disk.c faults.c)
set_target_properties(faulty_disk PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(warren-server faulty_disk)

add_library(heap_gauge MODULE heap_gauge.c)
set_target_properties(heap_gauge PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(warren-server heap_gauge)
