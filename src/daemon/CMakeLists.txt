berth_folder(daemon
  LINKS berth_api_armada berth_api_mesos berth_api_native berth_api_web berth_api_yarn)
target_compile_options(berth_daemon PRIVATE "${BERTH_OPTIMIZE_LESS}")
