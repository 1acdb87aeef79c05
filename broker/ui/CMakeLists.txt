# The console's pages, as a C array. npm works on a copy of the lock file in the build directory.
find_program(NODE_PROGRAM NAMES node nodejs REQUIRED)
find_program(NPM_PROGRAM npm REQUIRED)

set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(manifests ${here}/package.json ${here}/package-lock.json)
add_custom_command(OUTPUT installed
  COMMAND ${CMAKE_COMMAND} -E copy ${manifests} .
  COMMAND ${NPM_PROGRAM} ci --omit=dev --ignore-scripts --prefer-offline --no-audit --no-fund
    --loglevel=error
  COMMAND ${CMAKE_COMMAND} -E touch installed
  DEPENDS ${manifests}
  COMMENT "Installing the console's npm packages"
  VERBATIM)

file(GLOB_RECURSE pages CONFIGURE_DEPENDS ${here}/src/*)
add_custom_command(OUTPUT assets.c
  COMMAND ${NODE_PROGRAM} ${here}/bundle.mjs
  DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/installed ${here}/bundle.mjs ${here}/tsconfig.json ${pages}
  COMMENT "Bundling the console"
  VERBATIM)

warren_layer(broker/ui)
target_sources(ui PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/assets.c)
