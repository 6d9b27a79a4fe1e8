set_source_files_properties(parse_flags.cc PROPERTIES COMPILE_OPTIONS -O1)
berth_folder(text LINKS berth_base berth_net_proto Boost::json yaml_library)
