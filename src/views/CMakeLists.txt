berth_folder(views
  SOURCES condition.cc control_history.cc describe.cc feed.cc follower.cc history.cc job_blocks.cc
          job_events.cc job_finder.cc job_list.cc job_scan.cc job_use.cc latest_retries.cc
          report.cc selector.cc statistics.cc tally.cc trend.cc usage.cc views.cc watch_index.cc
  LINKS berth_logging berth_scheduler berth_store
  TESTS describe_test.cc trend_test.cc)
