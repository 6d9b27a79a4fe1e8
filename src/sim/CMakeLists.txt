berth_folder(sim LINKS berth_core berth_pod)
