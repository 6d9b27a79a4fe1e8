berth_folder(export LINKS berth_compat berth_net berth_views)
target_compile_options(berth_export PRIVATE "${BERTH_OPTIMIZE_LESS}")
