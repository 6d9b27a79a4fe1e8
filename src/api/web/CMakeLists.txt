find_program(NPM npm REQUIRED)
set(web ${PROJECT_SOURCE_DIR}/web)
set(files ${CMAKE_CURRENT_BINARY_DIR}/files.cc)
file(GLOB_RECURSE inputs CONFIGURE_DEPENDS
     ${web}/src/* ${web}/tools/* ${PROJECT_SOURCE_DIR}/proto/berth/v1/*)
add_custom_command(
  OUTPUT ${files}
  COMMAND tools/install.sh
  COMMAND ${NPM} run --silent build -- ${files} ${PROJECT_VERSION}
  DEPENDS ${inputs} ${web}/package-lock.json ${web}/tsconfig.json
  WORKING_DIRECTORY ${web}
  COMMENT "Bundling the web UI")

berth_folder(api_web ALSO ${files} LINKS berth_server)
