berth_folder(api_yarn LINKS berth_hadoop berth_server)
target_compile_options(berth_api_yarn PRIVATE "${BERTH_OPTIMIZE_LESS}")
