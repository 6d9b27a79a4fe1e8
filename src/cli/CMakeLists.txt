add_executable(berth
  agent.cc backup.cc bench.cc cancel.cc completion.cc config.cc cordon.cc drain.cc exec.cc
  executors.cc jobs.cc login.cc logs.cc nodes.cc preempt.cc queue.cc reload.cc report.cc
  reprioritize.cc retry.cc run.cc serve.cc show.cc simulate.cc status.cc stop.cc submit.cc token.cc
  ui.cc update.cc usage.cc wait.cc watch.cc why.cc
  cluster_bench.cc command.cc detachment.cc hadoop_bench.cc job_change.cc job_output.cc job_text.cc
  kubernetes_flags.cc main.cc man_page.cc node_flags.cc policy_flags.cc progress_bar.cc relay.cc
  reserve_flag.cc selection.cc serve_flags.cc stop_signal.cc submission.cc terminal.cc yarn_flags.cc)
berth_own_code(berth)
berth_pack_relocations(berth)
target_compile_options(berth PRIVATE -O1)
target_link_libraries(berth PRIVATE berth_allocator berth_api_armada berth_api_mesos
                                    berth_api_native berth_api_web berth_api_yarn berth_sim)
set_target_properties(berth PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
