berth_folder(api_yarn
  SOURCES admission.cc allowed.cc applications.cc asks.cc containers.cc context.cc front_end.cc
          history_server.cc launcher.cc masters.cc node_managers.cc overview.cc protocols.cc
          proxy.cc queues.cc reports.cc resource_manager.cc rest.cc rest_pages.cc rest_submission.cc
          settings.cc tokens.cc wire.cc
  LINKS berth_hadoop berth_server)
target_compile_options(berth_api_yarn PRIVATE -O1)
