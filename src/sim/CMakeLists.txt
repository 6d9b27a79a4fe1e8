berth_folder(sim
  SOURCES alibaba.cc armada.cc chart.cc inputs.cc outputs.cc sampler.cc simulator.cc summary.cc swf.cc
  LINKS berth_core berth_pod
  TESTS inputs_test.cc simulator_test.cc)
