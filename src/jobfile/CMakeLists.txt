berth_folder(jobfile
  SOURCES annotations.cc armada_file.cc armada_queue.cc capture.cc categories_file.cc column_case.cc
          job_file.cc job_options.cc placement_options.cc sbatch.cc script.cc sweep_checks.cc
          sweep_file.cc workflow_options.cc
  LINKS berth_pod
  TESTS job_file_test.cc script_test.cc sweep_file_test.cc)
