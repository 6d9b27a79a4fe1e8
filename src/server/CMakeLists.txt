berth_folder(server
  SOURCES access.cc agent_session.cc connections.cc engine.cc local_link.cc recovery.cc server.cc
          upkeep.cc
  LINKS berth_agent berth_core berth_views)
