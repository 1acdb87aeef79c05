cmake_minimum_required(VERSION 3.25)
project(warren VERSION 0.1.0 LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
option(WARREN_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(WARREN_WERROR "Treat compiler warnings as errors" OFF)
option(WARREN_TESTS "Build the unit tests, which need cmocka" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${WARREN_WERROR})

add_compile_definitions(_GNU_SOURCE WARREN_VERSION="${PROJECT_VERSION}")
# libev's watcher macros cast between its structs, hence no strict aliasing.
add_compile_options(-g -fno-strict-aliasing -fstack-protector-strong -Wall -Wextra -Wshadow
  -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla)
# Small structs passed in two registers stall the CPU when they are reloaded as one vector.
add_compile_options(-fno-tree-slp-vectorize)
# A message passes through many small functions, which GCC would otherwise not join up. These are
# link options too, since that is when it inlines.
set(inlining "$<$<AND:$<CONFIG:Release>,$<C_COMPILER_ID:GNU>>:--param=max-inline-insns-auto=100;--param=inline-unit-growth=200>")
add_compile_options(-fno-plt "${inlining}")
add_link_options("${inlining}")
if(WARREN_SANITIZE)
  add_compile_options(-O1 -fsanitize=address,undefined -fno-sanitize-recover=all
    -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

find_package(PkgConfig REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_library(EV_LIBRARY ev REQUIRED)
pkg_check_modules(GLIB REQUIRED IMPORTED_TARGET glib-2.0>=2.74)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(LMDB REQUIRED IMPORTED_TARGET lmdb)
pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET libsystemd)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd)
pkg_check_modules(CURL REQUIRED IMPORTED_TARGET libcurl)

include(GNUInstallDirs)
include(cmake/layers.cmake)

warren_layer(lib/base PkgConfig::GLIB PkgConfig::XXHASH ${EV_LIBRARY})
warren_layer(lib/net base OpenSSL::SSL)
warren_layer(lib/amqp base)
warren_layer(lib/json amqp PkgConfig::JANSSON m)
warren_layer(lib/http net PkgConfig::MICROHTTPD)
warren_layer(lib/fetch net PkgConfig::CURL)
warren_layer(lib/etcd base PkgConfig::CURL PkgConfig::JANSSON)
add_subdirectory(lib/client)
add_subdirectory(broker)
add_subdirectory(lbagent)
add_subdirectory(cli/ctl)
add_subdirectory(cli/perf)

if(WARREN_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
  add_subdirectory(tests/preload)
endif()
