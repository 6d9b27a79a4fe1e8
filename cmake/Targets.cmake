# Headers that nearly every file includes are compiled once.
file(CONFIGURE OUTPUT ${CMAKE_BINARY_DIR}/precompiled.cc CONTENT "")
add_library(berth_precompiled OBJECT ${CMAKE_BINARY_DIR}/precompiled.cc)
target_compile_options(berth_precompiled PRIVATE ${BERTH_WARNINGS})
target_compile_definitions(berth_precompiled PRIVATE FMT_SHARED)
target_precompile_headers(
  berth_precompiled PRIVATE
  <algorithm> <chrono> <condition_variable> <deque> <filesystem> <functional> <map> <memory>
  <optional> <set> <span> <string> <thread> <vector>
  <absl/container/btree_map.h> <absl/container/btree_set.h> <absl/container/flat_hash_map.h>
  <absl/container/flat_hash_set.h> <absl/status/statusor.h> <fmt/format.h>
  <google/protobuf/generated_message_reflection.h> <google/protobuf/map_field_inl.h>
  <google/protobuf/message.h>)

add_library(berth_sanitizers OBJECT src/base/sanitizers.cc)

function(berth_own_code target)
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_compile_options(${target} PRIVATE ${BERTH_WARNINGS})
  target_precompile_headers(${target} REUSE_FROM berth_precompiled)
  # Most of a file's time goes to its headers, so ten at once take a third as long. Names in anonymous
  # namespaces must then differ within a folder.
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 10)
  get_target_property(type ${target} TYPE)
  if(type STREQUAL EXECUTABLE)
    target_link_libraries(${target} PRIVATE berth_sanitizers)
  endif()
endfunction()

# berth_folder(NAME SOURCES ... LINKS ... [TESTS ...] [TEST_LINKS ...])
# Makes the library berth_NAME and, from its unit tests, the program NAME_test.
function(berth_folder name)
  cmake_parse_arguments(arg "" "" "SOURCES;LINKS;TESTS;TEST_LINKS" ${ARGN})
  add_library(berth_${name} STATIC ${arg_SOURCES})
  berth_own_code(berth_${name})
  target_link_libraries(berth_${name} PUBLIC ${arg_LINKS})
  if(BUILD_TESTING AND arg_TESTS)
    add_executable(${name}_test ${arg_TESTS})
    berth_own_code(${name}_test)
    target_compile_options(${name}_test PRIVATE -Og)
    target_link_libraries(${name}_test PRIVATE berth_${name} ${arg_TEST_LINKS} GTest::gmock_main
                                               ${RAPIDCHECK})
    add_test(NAME ${name} COMMAND ${name}_test)
    set_tests_properties(${name} PROPERTIES TIMEOUT 300 ENVIRONMENT RC_PARAMS=seed=1)
  endif()
endfunction()
