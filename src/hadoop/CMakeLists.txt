berth_folder(hadoop LINKS berth_compat berth_net)
target_compile_options(berth_hadoop PRIVATE "${BERTH_OPTIMIZE_LESS}")
