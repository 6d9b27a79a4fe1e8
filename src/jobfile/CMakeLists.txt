berth_folder(jobfile LINKS berth_pod)
target_compile_options(berth_jobfile PRIVATE "${BERTH_OPTIMIZE_LESS}")
