berth_folder(api_native LINKS berth_server)
target_compile_options(berth_api_native PRIVATE "${BERTH_OPTIMIZE_LESS}")
