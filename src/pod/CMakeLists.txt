berth_folder(pod LINKS berth_compat berth_model berth_text)
