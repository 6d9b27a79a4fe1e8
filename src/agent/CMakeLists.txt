berth_folder(agent LINKS berth_client berth_logging berth_pod)
