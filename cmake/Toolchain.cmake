# Uses ccache and mold where they are installed.

find_program(CCACHE ccache)
if(CCACHE)
  # Without this sloppiness ccache passes over every file that uses a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_SLOPPINESS=pch_defines,time_macros
      CCACHE_DEPEND=1 ${CCACHE})
endif()

find_program(MOLD mold)
if(MOLD)
  # Without --no-fork it returns while it still has the program open for writing.
  add_link_options(-fuse-ld=mold -Wl,--no-fork)
endif()

set(BERTH_WARNINGS -Wall -Wextra -Wno-missing-field-initializers -Wnon-virtual-dtor -Werror)
# g++ 12 reports these falsely inside its own std::string and std::optional.
list(APPEND BERTH_WARNINGS -Wno-restrict -Wno-maybe-uninitialized)
