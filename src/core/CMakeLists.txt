berth_folder(core
  SOURCES admitter.cc agents.cc cordons.cc core.cc front_ends.cc jobs.cc queues.cc recorder.cc runs.cc submit.cc
  LINKS berth_scheduler
  TESTS agents_test.cc fair_share_test.cc jobs_test.cc random_test.cc test_cluster.cc)
