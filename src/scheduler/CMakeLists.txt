# Its scenarios run through the core, and are in src/core.
berth_folder(scheduler
  SOURCES accounts.cc admission.cc backlog.cc claims.cc cluster.cc demands.cc diagnosis.cc estimate.cc
          explain.cc fair_share.cc free_room.cc gpu_packer.cc intake.cc node_filter.cc pass.cc
          placer.cc preemption.cc prospects.cc publisher.cc quotas.cc reservations.cc room.cc
          room_index.cc scheduler.cc shape.cc share.cc site.cc standings.cc turns.cc victims.cc
  LINKS berth_model)
