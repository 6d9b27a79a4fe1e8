berth_folder(export
  SOURCES control_plane.cc producer.cc pulsar.cc
  LINKS berth_compat berth_net berth_views)
target_compile_options(berth_export PRIVATE -O1)
