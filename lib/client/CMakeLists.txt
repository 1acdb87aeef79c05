warren_layer(lib/client net amqp)
