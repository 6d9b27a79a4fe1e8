berth_folder(api_mesos LINKS berth_compat berth_server)
target_compile_options(berth_api_mesos PRIVATE "${BERTH_OPTIMIZE_LESS}")
