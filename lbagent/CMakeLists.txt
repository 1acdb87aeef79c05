pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd)
warren_layer(lib/http net PkgConfig::MICROHTTPD)

warren_layer(lbagent client http)
warren_program(warren-lbagent lbagent lbagent)
