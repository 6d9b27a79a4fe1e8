berth_folder(fuzz_targets
  EXCEPT main.cc
  ALSO ${PROJECT_SOURCE_DIR}/src/cli/admin/reserve_flag.cc
  LINKS berth_daemon berth_sim)
target_compile_options(berth_fuzz_targets PRIVATE "${BERTH_OPTIMIZE_LEAST}")
target_compile_definitions(berth_fuzz_targets PRIVATE BERTH_EXAMPLES="${PROJECT_SOURCE_DIR}/examples")

add_executable(fuzz EXCLUDE_FROM_ALL main.cc)
berth_own_code(fuzz)
target_link_libraries(fuzz PRIVATE berth_fuzz_targets -fsanitize=fuzzer)
