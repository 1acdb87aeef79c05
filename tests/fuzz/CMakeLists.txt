# The targets are linked twice: to a seeded driver for every sanitized run, and with WARREN_FUZZ to
# libFuzzer. Without the sanitizers they would notice little, so other builds leave them out.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
file(GLOB sources CONFIGURE_DEPENDS *.c ../unit/simulation/*.c)
list(FILTER sources EXCLUDE REGEX "/(test_[a-z]+|fuzzer)\\.c$")
add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL ${sources} ../unit/fake_disk.c
  ../unit/manual_worker.c ../unit/node_rig.c ../unit/store_rig.c ../unit/unit.c)
target_link_libraries(fuzz_targets PUBLIC manage ctl lbagent PkgConfig::CMOCKA)
target_link_options(fuzz_targets PUBLIC
  LINKER:--wrap=getrandom,--wrap=clock_gettime,--wrap=getaddrinfo,--wrap=mesh_tls_new
  LINKER:--wrap=connect,--wrap=curl_multi_add_handle,--wrap=http_exchange,--wrap=membership_save
  LINKER:--wrap=ev_timer_start,--wrap=ev_timer_again,--wrap=server_connect_internally
  LINKER:--wrap=database_open,--wrap=database_close,--wrap=database_read,--wrap=database_commit)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(test_fuzz EXCLUDE_FROM_ALL test_fuzz.c)
target_link_libraries(test_fuzz PRIVATE fuzz_targets)
target_compile_definitions(test_fuzz PRIVATE FINDINGS_DIR="${CMAKE_CURRENT_SOURCE_DIR}/findings")
if(WARREN_SANITIZE)
  set_target_properties(test_fuzz PROPERTIES EXCLUDE_FROM_ALL OFF)
  add_test(NAME test_fuzz COMMAND test_fuzz)
  set_tests_properties(test_fuzz PROPERTIES TIMEOUT 600 ENVIRONMENT G_SLICE=always-malloc)
endif()

add_executable(fuzzer EXCLUDE_FROM_ALL fuzzer.c)
target_link_libraries(fuzzer PRIVATE fuzz_targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
