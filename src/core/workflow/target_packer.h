// Puts the dependencies of new jobs into the form in which they are stored.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/strings.h"
#include "core/workflow/workflow_steps.h"

namespace berth {

// Rewrites the dependencies in the templates of one command.
class TargetPacker {
 public:
  // `numbers` has the submission number of each position in the request. Both arguments must
  // outlive it.
  TargetPacker(const Steps& steps, std::span<const uint64_t> numbers)
      : steps_(steps), numbers_(numbers) {}

  // Replaces positions and steps by ids. A step with many jobs becomes one dependency with a
  // TargetList, and so do many ids in a row that have the same condition. A second call for the
  // same template changes nothing.
  void Pack(stored::Template& shared);

 private:
  struct Packed {
    uint64_t first = 0;
    std::string list;
  };

  static Packed PackNumbers(std::vector<uint64_t> numbers);
  // Replaces by ids the positions, and the steps that have too few jobs for a list.
  std::vector<v1::Dependency> WithIds(const v1::JobSpec& spec) const;
  const Packed& PackStep(const std::string& name);

  const Steps& steps_;
  std::span<const uint64_t> numbers_;
  StringMap<Packed> packed_steps_;
};

}  // namespace berth
