berth_folder(net
  SOURCES address.cc channel.cc document.cc field.cc grpc_server.cc http_server.cc json.cc
  LINKS berth_base Boost::json PkgConfig::YAML
  TESTS address_test.cc document_test.cc)
