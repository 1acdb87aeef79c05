# One cmocka program. It links only the layers that it drives, since scripts/plant-bugs builds it anew.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(test_simulation ${sources} ../fake_disk.c ../manual_worker.c ../node_rig.c
  ../store_rig.c ../unit.c)
target_link_libraries(test_simulation PRIVATE replica PkgConfig::CMOCKA)
target_link_options(test_simulation PRIVATE LINKER:--wrap=getrandom,--wrap=clock_gettime)
add_test(NAME test_simulation COMMAND test_simulation)
set_tests_properties(test_simulation PROPERTIES TIMEOUT 3600 ENVIRONMENT G_SLICE=always-malloc)
