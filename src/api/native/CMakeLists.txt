berth_folder(api_native
  SOURCES changes.cc job_queries.cc methods.cc retry.cc submit.cc tokens.cc wait.cc watch.cc
  LINKS berth_server)
