warren_layer(lbagent amqp fetch http PkgConfig::JANSSON PkgConfig::SYSTEMD m)
warren_program(warren-lbagent lbagent lbagent)
