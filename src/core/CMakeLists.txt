berth_folder(core LINKS berth_scheduler)
