#pragma once

// berth's parsers, as functions of bytes.

#include <functional>
#include <string>
#include <vector>

#include "base/os/files.h"

namespace berth::fuzz {

struct Target {
  std::string name;
  // Whether the input is accepted. Nothing that it is given may stop the process.
  std::function<Status(std::string_view)> parse;
  std::vector<std::string> seeds;  // All are accepted.
};
using Targets = std::vector<Target>;

Targets AllTargets();
Targets FileTargets();
Targets StoreTargets();
Targets ValueTargets();
Targets WireTargets();

// A file of examples/.
std::string Example(const char* name);

// For parsers that read a file. It lasts until the next call.
Path AsFile(std::string_view bytes);

// Succeeds if any of the results does.
template <class... Results>
Status AnyOf(const Results&... results) {
  return (results.ok() || ...) ? Ok() : Invalid("no parser takes it");
}

}  // namespace berth::fuzz
