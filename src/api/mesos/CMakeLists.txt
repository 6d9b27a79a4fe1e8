berth_folder(api_mesos
  SOURCES bundle.cc calls.cc framework.cc front_end.cc launch.cc master.cc monitoring.cc offers.cc
          overview.cc stream.cc task_spec.cc tasks.cc wire.cc
  LINKS berth_compat berth_server)
target_compile_options(berth_api_mesos PRIVATE -O1)
