# Sets the compiler's and the linker's options. It uses ccache and mold if they are installed.

find_program(CCACHE ccache)
if(CCACHE)
  # Without CCACHE_SLOPPINESS, ccache does not cache any file that uses a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_SLOPPINESS=pch_defines,time_macros
      CCACHE_DEPEND=1 ${CCACHE})
endif()

find_program(MOLD mold)
# Without --no-fork, mold returns while it still has the program open for writing.
set(MOLD_OPTIONS -fuse-ld=mold -Wl,--no-fork)
if(MOLD)
  add_link_options(${MOLD_OPTIONS})
endif()

include(CheckLinkerFlag)
check_linker_flag(CXX -Wl,-z,pack-relative-relocs LINKER_PACKS_RELOCATIONS)

# Packs the relocations of `target`. Unpacked, they are a megabyte that each process reads at
# startup and keeps resident. The target is linked with the system's linker, because glibc refuses a
# program that mold 1.10 has packed.
function(berth_pack_relocations target)
  if(LINKER_PACKS_RELOCATIONS AND NOT BERTH_SANITIZE)
    get_property(options TARGET ${target} PROPERTY LINK_OPTIONS)
    list(REMOVE_ITEM options ${MOLD_OPTIONS})
    set_property(TARGET ${target} PROPERTY LINK_OPTIONS ${options} -Wl,-z,pack-relative-relocs)
  endif()
endfunction()

set(BERTH_WARNINGS -Wall -Wextra -Wno-missing-field-initializers -Wnon-virtual-dtor -Werror)
# g++ 12 gives these two warnings falsely, inside its own std::string and std::optional.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  list(APPEND BERTH_WARNINGS -Wno-restrict -Wno-maybe-uninitialized -Wno-stringop-overread)
endif()

# Code that is on no hot path is optimized less, which shortens the build.
set(BERTH_OPTIMIZE_LESS -O1)
set(BERTH_OPTIMIZE_LEAST -Og)

set(BERTH_SANITIZE_LEVEL -O1 CACHE STRING "How to optimize with a sanitizer; -O0 builds quickest")
set(BERTH_SANITIZE "" CACHE STRING "As for -fsanitize: address,undefined or thread")
option(BERTH_FUZZ "Instrument for libFuzzer, which needs Clang" OFF)
if(BERTH_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "${BERTH_SANITIZE_LEVEL} -g1 -DNDEBUG")
  set(BERTH_OPTIMIZE_LESS "")
  set(BERTH_OPTIMIZE_LEAST "")
  add_compile_options(-fsanitize=${BERTH_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${BERTH_SANITIZE})
  # Warnings are off, because instrumented code causes false ones.
  set(BERTH_WARNINGS -w)
endif()
if(BERTH_SANITIZE STREQUAL thread)
  # If __SANITIZE_THREAD__ is defined, protobuf's headers give maps a layout that differs from the
  # one in Debian's compiled library.
  add_compile_options(-U__SANITIZE_THREAD__ -D_GLIBCXX_TSAN=1 -DBERTH_THREAD_SANITIZER)
endif()
if(BERTH_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
