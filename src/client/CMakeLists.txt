berth_folder(client
  SOURCES client.cc endpoint.cc
  LINKS berth_net berth_services)
