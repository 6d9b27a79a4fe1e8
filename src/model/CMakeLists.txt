berth_folder(model
  SOURCES arrays.cc error_categories.cc holdings.cc job.cc model.cc names.cc placeholders.cc
          policy.cc ports.cc queue_rules.cc requirements.cc resources.cc rows.cc snapshot.cc spec.cc
          state.cc templates.cc workflow_rules.cc
  LINKS berth_base berth_proto
  TESTS spec_test.cc)
