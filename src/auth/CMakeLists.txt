berth_folder(auth LINKS berth_client berth_views jose_library)
