berth_folder(fuzz_targets
  SOURCES files.cc stores.cc targets.cc values.cc wire.cc
  LINKS berth_api_mesos berth_api_yarn berth_jobfile berth_sim
  TESTS targets_test.cc)
target_sources(berth_fuzz_targets PRIVATE
  ${PROJECT_SOURCE_DIR}/src/cli/policy_flags.cc ${PROJECT_SOURCE_DIR}/src/cli/reserve_flag.cc)
target_compile_options(berth_fuzz_targets PRIVATE -Og)
target_compile_definitions(berth_fuzz_targets PRIVATE BERTH_EXAMPLES="${PROJECT_SOURCE_DIR}/examples")

add_executable(fuzz EXCLUDE_FROM_ALL main.cc)
berth_own_code(fuzz)
target_link_libraries(fuzz PRIVATE berth_fuzz_targets -fsanitize=fuzzer)
