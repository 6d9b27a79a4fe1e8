berth_folder(pod
  SOURCES armada_job.cc constraints.cc exposure.cc pod_spec.cc privileges.cc
  LINKS berth_compat berth_model berth_net)
