berth_folder(pod
  SOURCES pod_spec.cc
  LINKS berth_model berth_net)
