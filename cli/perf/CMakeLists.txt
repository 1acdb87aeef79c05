warren_layer(cli/perf client PkgConfig::JANSSON)
warren_program(warren-perf cli/perf perf)
