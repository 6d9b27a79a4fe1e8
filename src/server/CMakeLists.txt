berth_folder(server
  SOURCES access.cc agent_session.cc connections.cc engine.cc job_variables.cc local_link.cc
          logs.cc metrics.cc recovery.cc server.cc slices.cc submission.cc talk.cc upkeep.cc
  LINKS berth_agent berth_core berth_views PkgConfig::PROMETHEUS)
