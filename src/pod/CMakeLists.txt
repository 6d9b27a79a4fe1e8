berth_folder(pod
  SOURCES constraints.cc pod_spec.cc
  LINKS berth_model berth_net)
