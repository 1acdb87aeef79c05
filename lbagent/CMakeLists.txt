warren_layer(lbagent json fetch http PkgConfig::SYSTEMD m)
warren_program(warren-lbagent lbagent lbagent)
