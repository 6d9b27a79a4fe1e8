#pragma once

#include <map>
#include <string>

#include "api/mesos/wire.h"
#include "model/ports.h"
#include "scheduler/backlog/grants.h"

namespace berth::mesos {

using ResourceList = google::protobuf::RepeatedPtrField<wire::Resource>;

// Resources as Mesos counts them: in thousandths, with memory and disk in MiB. What fits in a
// bundle also fits in the room that it was made of.
struct Bundle {
  struct Part {
    std::map<std::string, int64_t> scalars;
    Ports ports;
  };
  // How a framework wants them written.
  struct Spelling {
    bool refined = false;  // With RESERVATION_REFINEMENT.
    std::optional<std::string> allocation_role;
  };

  static Bundle Of(const OfferSize& size);
  // Of a task whose offers are to `role`. Either form of reservation will do.
  static Result<Bundle> Read(const ResourceList& list, const std::string& role);

  bool Has(const std::string& name) const;
  void Add(const Bundle& other);
  // All of it, or else nothing, and the error says what is short.
  Status Take(const Bundle& other);

  OfferSize ToSize() const;
  // Each name has its roles in the same order, and there are no zeros.
  void Write(const Spelling& spelling, ResourceList& list) const;

  std::map<std::string, Part> parts;  // By whom they are reserved for.
};

// A bundle's scalars, for these amounts.
std::map<std::string, int64_t> ScalarsOf(const Resources& resources);

inline double FromThousandths(int64_t amount) { return static_cast<double>(amount) / 1000; }

}  // namespace berth::mesos
