berth_folder(net
  SOURCES address.cc authority.cc channel.cc connection_table.cc document.cc doorway.cc
          driven_call.cc field.cc gateway.cc grpc_server.cc http_client.cc http_server.cc
          introspection.cc json.cc json_document.cc json_read.cc json_write.cc networks.cc
          openssl.cc router.cc rpc.cc tcp_client.cc tcp_server.cc tls.cc websocket.cc
  LINKS berth_base berth_net_proto Boost::json OpenSSL::SSL yaml_library ${CMAKE_DL_LIBS}
  TESTS address_test.cc connection_table_test.cc document_test.cc networks_test.cc)
set_source_files_properties(http_server.cc tcp_server.cc websocket.cc
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(websocket.cc PROPERTIES COMPILE_OPTIONS -Og)
