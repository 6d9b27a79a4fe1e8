berth_folder(store
  SOURCES backup.cc database.cc journal_room.cc lease.cc log.cc pipeline.cc postgres.cc sqlite.cc
  LINKS berth_base berth_proto sqlite_library ZLIB::ZLIB ${CMAKE_DL_LIBS}
  TESTS database_test.cc log_test.cc)
target_include_directories(berth_store SYSTEM PRIVATE ${PostgreSQL_INCLUDE_DIRS})
