berth_folder(model
  SOURCES error_categories.cc job.cc model.cc placeholders.cc policy.cc ports.cc requirements.cc resources.cc
          rows.cc snapshot.cc spec.cc state.cc templates.cc workflow_rules.cc
  LINKS berth_base berth_proto
  TESTS spec_test.cc)
