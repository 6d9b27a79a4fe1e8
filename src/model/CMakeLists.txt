berth_folder(model
  SOURCES job.cc model.cc resources.cc snapshot.cc spec.cc templates.cc
  LINKS berth_base berth_proto
  TESTS spec_test.cc)
