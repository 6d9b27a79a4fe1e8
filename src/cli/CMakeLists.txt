add_executable(berth
  agent.cc bench.cc cancel.cc completion.cc config.cc cordon.cc drain.cc exec.cc executors.cc jobs.cc
  logs.cc nodes.cc preempt.cc queue.cc report.cc reprioritize.cc retry.cc run.cc serve.cc show.cc
  simulate.cc status.cc stop.cc submit.cc update.cc usage.cc wait.cc watch.cc why.cc
  command.cc job_change.cc job_output.cc job_text.cc kubernetes_flags.cc main.cc node_flags.cc
  policy_flags.cc progress_bar.cc relay.cc reserve_flag.cc selection.cc stop_signal.cc submission.cc
  terminal.cc yarn_flags.cc)
berth_own_code(berth)
target_compile_options(berth PRIVATE -O1)
target_link_libraries(berth PRIVATE berth_allocator berth_api_armada berth_api_mesos
                      berth_api_native
                                    berth_api_yarn berth_sim)
set_target_properties(berth PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
