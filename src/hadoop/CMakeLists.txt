berth_folder(hadoop
  SOURCES benchmarks.cc credentials.cc exceptions.cc frames.cc installation.cc ipc_client.cc
          ipc_server.cc sasl.cc site.cc
  LINKS berth_compat berth_net
  TESTS sasl_test.cc)
target_compile_options(berth_hadoop PRIVATE -O1)
