berth_folder(agent
  SOURCES agent.cc agent_lease.cc grpc_link.cc health_check.cc identity.cc launch_words.cc
          output_budget.cc output_files.cc output_reads.cc host/accounts.cc host/cgroup_tree.cc
          host/cgroup_v1.cc host/cgroup_v2.cc host/command_line.cc host/tracker.cc
          host/families.cc host/frames.cc host/host_launcher.cc host/journal.cc host/keeper.cc
          host/machine.cc host/output_capture.cc host/run.cc host/sandboxes.cc host/spawn.cc
          host/conversations.cc host/gpus.cc host/job_end.cc host/output_copies.cc host/terminal.cc
          host/helpers.cc host/host_health.cc host/keeper_lease.cc host/keeper_watchdog.cc
          host/memory_ranking.cc host/orphans.cc host/probes.cc host/run_end.cc host/run_start.cc
          host/temporary_folders.cc host/start_threads.cc
          host/processes.cc host/disk_pressure.cc host/container_config.cc
          host/container_helper.cc host/containers.cc host/images.cc host/pod_space.cc
          simulated/simulated_launcher.cc kubernetes/api_client.cc kubernetes/credentials.cc
          kubernetes/endings.cc kubernetes/event_loop.cc kubernetes/exposer.cc
          kubernetes/kubernetes_launcher.cc kubernetes/log_cursor.cc kubernetes/manifest.cc
          kubernetes/meter.cc kubernetes/node_book.cc kubernetes/pod_logs.cc kubernetes/pod_run.cc
          kubernetes/reflector.cc
  LINKS berth_client berth_logging berth_pod
  TESTS output_budget_test.cc output_files_test.cc host/journal_test.cc kubernetes/endings_test.cc
        kubernetes/log_cursor_test.cc kubernetes/manifest_test.cc)
