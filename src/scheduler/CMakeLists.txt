# Its scenarios run through the core, and are in src/core.
berth_folder(scheduler
  SOURCES explain.cc fair_order.cc free_room.cc scheduler.cc
  LINKS berth_model)
