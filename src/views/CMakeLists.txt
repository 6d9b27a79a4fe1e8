berth_folder(views LINKS berth_logging berth_scheduler berth_store)
