warren_layer(broker/message amqp)
warren_layer(broker/store message)
