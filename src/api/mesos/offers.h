#pragma once

#include <string>
#include <vector>

#include "api/mesos/bundle.h"
#include "api/mesos/framework.h"

namespace berth::mesos {

using OfferIds = google::protobuf::RepeatedPtrField<wire::OfferID>;

// Each role of a connected framework is a demand, and its grants are offers.
class Offers {
 public:
  struct Offer {
    Framework* framework = nullptr;
    std::string role;
    NodeId node = 0;
    std::vector<GrantId> grants;  // The first names it.
    OfferSize size;
    Bundle bundle;
    Timer timer;
    bool is_stale = false;
  };

  explicit Offers(Context& context) : context_(context) {}

  // Gives it these roles. Offers to any other are rescinded, or just dropped if it has no stream.
  void SetRoles(Framework& framework, const std::vector<std::string>& roles,
                const std::set<std::string>& suppressed);
  // A role that it does not have voids these two. Reviving also clears the filters.
  void Suppress(Framework& framework, const Call::Roles& roles);
  void Revive(Framework& framework, const Call::Roles& roles);
  // It has come or gone.
  void OnQueue(Framework& framework, const std::string& queue);

  void OnGrants(std::span<const GrantChange> changes);

  void Decline(Framework& framework, const Call::Decline& decline);
  // Ends the offers, and returns them as one, whose grants the caller must Settle. If they cannot
  // be used together, those that are valid are given back.
  Result<Offer> Redeem(Framework& framework, const OfferIds& ids);
  // Gives back what is left, with `offer.size` as the filter.
  void Settle(const Offer& offer, const wire::Filters& filters, bool was_used);

  const Offer& at(GrantId id) const { return offers_.at(id); }
  std::string IdOf(GrantId id) const { return fmt::format("{}-O{}", context_.incarnation, id); }

 private:
  std::optional<GrantId> Find(const Framework& framework, const wire::OfferID& id) const;
  std::vector<Role*> Choose(Framework& framework, const Call::Roles& roles);
  // Has its demands match its roles.
  void Refresh(Framework& framework);
  void Refresh(Framework& framework, const std::string& name, Role& role);
  void Stop(Role& role);
  void Make(std::span<const Grant> grants, Event& event);
  void AddPorts(Offer& offer, int64_t spare_cpu_millis);
  void Describe(const Offer& offer, wire::Offer& out) const;
  void OnUnanswered(GrantId id);
  void Rescind(GrantId id);
  Offer Remove(GrantId id);
  void Release(const Offer& offer);
  void SetSitting(Framework& framework, bool sitting);
  void PublishFilters(Role& role, NodeId node);

  Context& context_;
  absl::flat_hash_map<DemandId, std::pair<Framework*, std::string>> demands_;  // With the role.
  std::map<GrantId, Offer> offers_;
  absl::flat_hash_map<GrantId, GrantId> offer_of_;
};

}  // namespace berth::mesos
