berth_folder(base
  SOURCES background.cc csv.cc dates.cc digest.cc encoding.cc files.cc ids.cc options.cc
          parse_flags.cc programs.cc quantity.cc signals.cc state_folder.cc status.cc system.cc
          text.cc time.cc workers.cc
  LINKS google_libraries fmt::fmt OpenSSL::Crypto
  TESTS cow_map_test.cc dates_test.cc ids_test.cc options_test.cc
        quantity_test.cc text_test.cc time_test.cc)
set_source_files_properties(parse_flags.cc PROPERTIES COMPILE_OPTIONS -O1)
set_source_files_properties(system.cc PROPERTIES
  COMPILE_DEFINITIONS BERTH_VERSION="${PROJECT_VERSION}")

# Kept apart from berth_base, so that only the folders that log depend on spdlog.
add_library(berth_logging STATIC logging.cc)
target_include_directories(berth_logging PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_compile_options(berth_logging PRIVATE ${BERTH_WARNINGS})
target_link_libraries(berth_logging PUBLIC berth_base PRIVATE spdlog::spdlog_header_only)

if(BUILD_TESTING)
  add_library(testing_clock MODULE testing_clock.cc)
  # It is preloaded, and so runs before any sanitizer is ready.
  target_compile_options(testing_clock PRIVATE -fno-sanitize=all)
  target_link_options(testing_clock PRIVATE -fno-sanitize=all)
endif()
