#pragma once

// Libraries that are loaded on first use. If they were linked, the dozens that they need would slow
// every command's start.

#include <dlfcn.h>

// Declares the member `name`, which is the function PREFIXname of the member `library`, or null.
// NOLINTBEGIN(bugprone-macro-parentheses): `name` is being declared.
#define BERTH_LOADED(prefix, name)                                          \
  decltype(&prefix##name) name = reinterpret_cast<decltype(&prefix##name)>( \
      library != nullptr ? dlsym(library, #prefix #name) : nullptr)
// NOLINTEND(bugprone-macro-parentheses)
