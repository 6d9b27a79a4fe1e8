berth_folder(core
  SOURCES agents.cc agents_ends.cc agents_nodes.cc avoidance.cc bounds.cc cordons.cc core.cc
          dependencies.cc failing_nodes.cc fit_check.cc front_ends.cc gangs.cc holds.cc jobs.cc
          maintenance.cc queues.cc recorder.cc retries.cc runs.cc start_probes.cc submit.cc
          tokens.cc updates.cc workflow_steps.cc
  LINKS berth_scheduler
  TESTS agents_test.cc backfill_test.cc explain_test.cc fair_share_test.cc front_ends_test.cc
        gangs_test.cc jobs_test.cc limits_test.cc offers_test.cc placement_test.cc
        preemption_test.cc random_test.cc sharing_test.cc invariants.cc obvious_model.cc
        test_cluster.cc)
