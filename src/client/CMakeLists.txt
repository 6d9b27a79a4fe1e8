berth_folder(client LINKS berth_net berth_services)
target_compile_options(berth_client PRIVATE "${BERTH_OPTIMIZE_LESS}")
