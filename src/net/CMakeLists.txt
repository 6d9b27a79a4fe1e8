berth_folder(net
  SOURCES address.cc channel.cc document.cc driven_call.cc field.cc gateway.cc go_json_read.cc
          go_json_write.cc grpc_server.cc http_server.cc introspection.cc json.cc json_document.cc
          router.cc rpc.cc
  LINKS berth_base berth_net_proto Boost::json PkgConfig::YAML
  TESTS address_test.cc document_test.cc)
