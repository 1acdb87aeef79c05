warren_layer(broker/catalog json client PkgConfig::LMDB PkgConfig::PCRE2 OpenSSL::Crypto)
warren_layer(broker/node json net PkgConfig::SYSTEMD)
warren_layer(broker/message amqp)
warren_layer(broker/route catalog message m)
warren_layer(broker/store message)
warren_layer(broker/queue catalog store)
warren_layer(broker/dispatch route queue)
warren_layer(broker/replica dispatch)
warren_layer(broker/cluster replica node etcd)
warren_layer(broker/session dispatch node)
warren_layer(broker/announce session json)
warren_layer(broker/link session cluster)
add_subdirectory(ui)
warren_layer(broker/manage link cluster announce json http client ui m)
warren_layer(broker/process manage)

warren_program(warren-server broker process)
if(NOT WARREN_SANITIZE AND NOT WARREN_SANITIZE_THREADS) # a sanitizer brings its own allocator
  pkg_check_modules(JEMALLOC REQUIRED IMPORTED_TARGET jemalloc)
  target_link_libraries(warren-server PRIVATE PkgConfig::JEMALLOC)
  # Most allocations go through GLib, so the linker may see no need for it.
  target_link_options(warren-server PRIVATE LINKER:--no-as-needed
    LINKER:--export-dynamic-symbol=malloc_conf)
endif()
