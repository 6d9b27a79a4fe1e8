add_executable(bench_clock EXCLUDE_FROM_ALL clock.cc)
target_compile_options(bench_clock PRIVATE ${BERTH_WARNINGS})
target_link_options(bench_clock PRIVATE -static)
