berth_folder(api_armada LINKS berth_jobfile berth_server)
target_compile_options(berth_api_armada PRIVATE "${BERTH_OPTIMIZE_LESS}")
