# Most of its tests are scenarios that run through the core, in src/core/testing.
berth_folder(scheduler LINKS berth_model)
