// Converts between Mesos's lists of resources and berth's amounts, and does arithmetic on them.
#pragma once

#include <map>
#include <string>

#include "api/mesos/wire.h"
#include "model/ports.h"
#include "scheduler/backlog/grants.h"

namespace berth::mesos {

using ResourceList = google::protobuf::RepeatedPtrField<wire::Resource>;

// Resources as Mesos counts them: scalars in thousandths, with memory and disk in MiB, and port
// ranges. Conversions in both directions round down, so tasks that fit in an offer's ResourceSet
// also fit in the grants that the offer was made from.
struct ResourceSet {
  // The resources that are reserved for one role, or the unreserved ones.
  struct Part {
    std::map<std::string, int64_t> scalars;
    Ports ports;
  };
  // The form in which a framework expects resources, which depends on its capabilities.
  struct WireFormat {
    // RESERVATION_REFINEMENT: write `reservations` instead of `role`.
    bool refined = false;
    // MULTI_ROLE: write this role into each resource's `allocation_info`.
    std::optional<std::string> allocation_role;
  };

  // Converts the scalars of `size`. The result has no ports.
  static ResourceSet Of(const OfferSize& size);
  // Parses the resources of a task that uses offers made to `role`. Accepts static reservations in
  // both the old and the refined form. Refuses what berth never offers, such as volumes.
  static Result<ResourceSet> Read(const ResourceList& list, const std::string& role);

  // Whether any part has the scalar `name`.
  bool Has(const std::string& name) const;
  void Add(const ResourceSet& other);
  // Subtracts all of `other`. If something is short, changes nothing and names it in the error.
  Status Subtract(const ResourceSet& other);

  // Converts the scalars to berth's units, and drops the ports.
  OfferSize ToSize() const;
  // Appends the resources to `list`, ordered by role and then by name. No amount is zero.
  void Write(const WireFormat& format, ResourceList& list) const;

  // Keyed by the role that they are reserved for; kAnyRole has the unreserved ones.
  std::map<std::string, Part> parts;
};

// Converts berth's amounts to Mesos scalars, in thousandths. Omits amounts that are not positive.
std::map<std::string, int64_t> ScalarsOf(const Resources& resources);

inline double FromThousandths(int64_t amount) { return static_cast<double>(amount) / 1000; }

}  // namespace berth::mesos
