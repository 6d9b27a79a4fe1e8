berth_folder(core SHARDS 6 LINKS berth_scheduler)
