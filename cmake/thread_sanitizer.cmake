# With WARREN_SANITIZE_THREADS, every program calls GLib through tests/threads/glib_order.c.
add_library(glib_order STATIC EXCLUDE_FROM_ALL tests/threads/glib_order.c)
target_link_libraries(glib_order PRIVATE PkgConfig::GLIB)
foreach(name mutex_lock mutex_unlock async_queue_push async_queue_pop thread_pool_new
    thread_pool_push thread_pool_free)
  target_link_options(glib_order INTERFACE
    LINKER:--wrap=g_${name} LINKER:--undefined=__wrap_g_${name})
endforeach()

if(WARREN_SANITIZE_THREADS)
  add_compile_options(-O1 -fsanitize=thread -fno-omit-frame-pointer)
  add_link_options(-fsanitize=thread)
  link_libraries(glib_order)
endif()
