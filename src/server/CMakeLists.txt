berth_folder(server
  SOURCES access.cc agent_session.cc connections.cc copies.cc disk_reserve.cc engine.cc
          job_variables.cc jwt.cc lasting_calls.cc listeners.cc local_link.cc logs.cc metrics.cc
          oidc.cc permissions.cc premises.cc recovery.cc retried_targets.cc rights.cc server.cc sign_in_codes.cc
          slices.cc standby.cc submission.cc talk.cc turnstile.cc upkeep.cc
  LINKS berth_agent berth_core berth_export berth_views PkgConfig::PROMETHEUS)
