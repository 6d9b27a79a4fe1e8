berth_folder(net
  SOURCES address.cc channel.cc document.cc driven_call.cc field.cc gateway.cc grpc_server.cc
          http_client.cc http_server.cc introspection.cc json.cc json_document.cc json_read.cc
          json_write.cc networks.cc router.cc rpc.cc
          tcp_client.cc tcp_server.cc
  LINKS berth_base berth_net_proto Boost::json PkgConfig::YAML ${CMAKE_DL_LIBS}
  TESTS address_test.cc document_test.cc networks_test.cc)
set_source_files_properties(http_server.cc tcp_server.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
