# Its scenarios run through the core, and are in src/core.
berth_folder(scheduler
  SOURCES accounts.cc backlog.cc claims.cc cluster.cc demands.cc follow.cc free_room.cc gpu_packer.cc hold_reasons.cc
          intake.cc node_filter.cc offers.cc pass.cc placer.cc preemption.cc propose.cc
          prospects.cc publisher.cc quotas.cc reservations.cc room_index.cc share.cc site.cc turns.cc victims.cc
          # Readers of views use these too.
          admission.cc diagnosis.cc estimate.cc explain.cc fair_share.cc room.cc shape.cc standings.cc
  LINKS berth_model)
