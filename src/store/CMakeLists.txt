berth_folder(store
  SOURCES log.cc sqlite.cc
  LINKS berth_base SQLite::SQLite3 ZLIB::ZLIB
  TESTS log_test.cc)
