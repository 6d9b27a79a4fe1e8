berth_folder(agent
  SOURCES agent.cc grpc_link.cc identity.cc output_reads.cc
          host/accounts.cc host/cgroup_tree.cc host/cgroup_v1.cc host/cgroup_v2.cc
          host/command_line.cc host/enclosure.cc host/families.cc host/frames.cc
          host/host_launcher.cc host/journal.cc host/keeper.cc host/machine.cc
          host/output_capture.cc host/output_files.cc host/run.cc host/sandboxes.cc host/spawn.cc
          simulated/simulated_launcher.cc
  LINKS berth_client berth_logging berth_model
  TESTS host/journal_test.cc host/output_files_test.cc)
