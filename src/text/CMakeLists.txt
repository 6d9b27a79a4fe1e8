set_source_files_properties(parse_flags.cc PROPERTIES COMPILE_OPTIONS "${BERTH_OPTIMIZE_LESS}")
berth_folder(text LINKS berth_base berth_net_proto Boost::json yaml_library)
