berth_folder(model LINKS berth_base berth_proto ZLIB::ZLIB)
