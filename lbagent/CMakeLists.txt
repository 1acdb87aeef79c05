warren_layer(lbagent client http)
warren_program(warren-lbagent lbagent lbagent)
