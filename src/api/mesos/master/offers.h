// Resource offers, on top of the scheduler's demands and grants.
#pragma once

#include <string>
#include <vector>

#include "api/mesos/master/framework.h"
#include "api/mesos/master/resource_set.h"

namespace berth::mesos {

using OfferIds = google::protobuf::RepeatedPtrField<wire::OfferID>;

// Each role of a connected framework is a demand in the role's queue, and the demand's grants are
// sent to the framework as offers. Offers and filters are not stored. Runs on the core's thread.
class Offers {
 public:
  struct Offer {
    Framework* framework = nullptr;
    std::string role;
    NodeId node = 0;
    std::vector<GrantId> grants;  // The first grant's id identifies the offer.
    // The same resources twice: in berth's units, and in Mesos's with the ports added.
    OfferSize size;
    ResourceSet resources;
    // Fires after `offer_hold` to make the offer stale, and after `offer_timeout` to rescind it.
    Timer timer;
    // The offer has gone unanswered for `offer_hold`, and now yields to any other work.
    bool is_stale = false;
  };

  explicit Offers(Context& context) : context_(context) {}

  // Replaces the framework's roles, and rescinds its offers to roles that it no longer has.
  void SetRoles(Framework& framework, const std::vector<std::string>& roles,
                const std::set<std::string>& suppressed);
  // SUPPRESS and REVIVE. An empty list means all roles, and a list with a role that the framework
  // does not have selects none. Revive also clears the roles' filters.
  void Suppress(Framework& framework, const Call::Roles& roles);
  void Revive(Framework& framework, const Call::Roles& roles);
  // Updates the framework's demands after `queue` was created, changed or deleted.
  void OnQueue(Framework& framework, const std::string& queue);

  // Sends new grants as offers, and rescinds each offer of which a grant was revoked.
  void OnGrants(std::span<const GrantChange> changes);

  void Decline(Framework& framework, const Call::Decline& decline);
  // Removes the offers and returns them merged into one, which the caller must pass to
  // ReturnUnused. Fails if an id is not valid, or if the offers are not all for one agent and role.
  // The valid offers are then given back to the scheduler.
  Result<Offer> Consume(Framework& framework, const OfferIds& ids);
  // Gives the offer's remaining grants back to the scheduler, and installs a filter of `offer.size`
  // on its agent. No filter is installed if `was_used` and `refuse_seconds` is 0.
  void ReturnUnused(const Offer& offer, const wire::Filters& filters, bool was_used);

  const Offer& at(GrantId id) const { return offers_.at(id); }
  // The OfferID that frameworks see.
  std::string IdOf(GrantId id) const { return fmt::format("{}-O{}", context_.id_prefix, id); }

 private:
  std::optional<GrantId> Find(const Framework& framework, const wire::OfferID& id) const;
  std::vector<Role*> SelectRoles(Framework& framework, const Call::Roles& roles);
  // Gives each role a demand, unless the role is suppressed or has no queue.
  void SyncDemands(Framework& framework);
  void SyncDemand(Framework& framework, const std::string& name, Role& role);
  // Also clears the role's filters. Its outstanding offers stay.
  void RemoveDemand(Role& role);
  // Creates one offer from grants of one demand on one node, and appends it to `event`.
  void MakeOffer(std::span<const Grant> grants, Event& event);
  void AddPorts(Offer& offer, int64_t spare_cpu_millis);
  void Describe(const Offer& offer, wire::Offer& out) const;
  void OnUnanswered(GrantId id);
  void Rescind(GrantId id);
  // Forgets the offer and frees its ports. Its grants stay until they are released.
  Offer Remove(GrantId id);
  void Release(const Offer& offer);
  void SetUnresponsive(Framework& framework, bool unresponsive);
  // Tells the scheduler which filters the role now has on `node`.
  void PublishFilters(Role& role, NodeId node);

  Context& context_;
  // The framework and role of each demand.
  absl::flat_hash_map<DemandId, std::pair<Framework*, std::string>> demands_;
  std::map<GrantId, Offer> offers_;
  // The offer that each grant is part of.
  absl::flat_hash_map<GrantId, GrantId> offer_of_;
};

}  // namespace berth::mesos
