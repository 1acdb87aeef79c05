warren_layer(cli/ctl fetch client json)
# The rows of its tables leave out the members that they do not need.
target_compile_options(ctl PRIVATE -Wno-missing-field-initializers)
warren_program(warrenctl cli/ctl ctl)

# RabbitMQ's names for it stay out of bin, where they would hide an installed RabbitMQ's tools.
set(links ${PROJECT_BINARY_DIR}/rabbitmq-bin)
file(MAKE_DIRECTORY ${links})
foreach(name rabbitmqctl rabbitmq-diagnostics rabbitmq-plugins rabbitmq-queues rabbitmq-upgrade)
  file(CREATE_LINK ../bin/warrenctl ${links}/${name} SYMBOLIC)
endforeach()
install(DIRECTORY ${links} DESTINATION .)

set(manual ${PROJECT_BINARY_DIR}/warrenctl.1)
add_custom_command(OUTPUT ${manual} DEPENDS warrenctl warrenctl.1.head
  COMMAND ${CMAKE_COMMAND} -E cat ${CMAKE_CURRENT_SOURCE_DIR}/warrenctl.1.head > ${manual}
  COMMAND warrenctl reference man >> ${manual})
add_custom_target(warrenctl-manual ALL DEPENDS ${manual})
install(FILES ${manual} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES completion.bash RENAME warrenctl
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES completion.zsh RENAME _warrenctl
  DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
