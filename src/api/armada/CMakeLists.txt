berth_folder(api_armada
  SOURCES binoculars.cc census.cc common.cc event_stream.cc events.cc executors.cc front_end.cc
          job_changes.cc metrics.cc queries.cc queues.cc reports.cc retry_policies.cc submit.cc
          validation.cc
  LINKS berth_jobfile berth_server)
target_compile_options(berth_api_armada PRIVATE -O1)
