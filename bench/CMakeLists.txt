add_executable(bench_clock EXCLUDE_FROM_ALL clock.cc)
target_compile_options(bench_clock PRIVATE ${BERTH_WARNINGS})
target_link_options(bench_clock PRIVATE -static)

add_executable(bench_core core.cc)
berth_own_code(bench_core)
target_link_libraries(bench_core PRIVATE berth_allocator berth_core)
