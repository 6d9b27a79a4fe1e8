#include "api/mesos/master/offers.h"

#include <cmath>

#include "base/limits.h"
#include "base/logging.h"
#include "model/validation/names.h"

namespace berth::mesos {
namespace {

// An agent with less than this free is not offered.
constexpr int64_t kMinOfferCpuMillis = 10;
constexpr int64_t kMinOfferMemory = kMiB;

constexpr double kDefaultFilterSeconds = 5;
constexpr double kMaxFilterSeconds = 365 * 24 * 3600;
// Without a minimum, a framework that declines everything with refuse_seconds 0 would be offered
// the same resources in a busy loop.
constexpr Duration kMinFilterDuration = std::chrono::milliseconds(100);
constexpr size_t kFiltersPerNode = 8;

Duration LengthOf(const wire::Filters& filters) {
  const double seconds =
      filters.refuse_seconds() >= 0 ? filters.refuse_seconds() : kDefaultFilterSeconds;
  return Duration(static_cast<int64_t>(std::min(seconds, kMaxFilterSeconds) * 1e6));
}

}  // namespace

void Offers::SetRoles(Framework& framework, const std::vector<std::string>& roles,
                      const std::set<std::string>& suppressed) {
  const std::set<std::string> kept(roles.begin(), roles.end());
  for (const GrantId id : std::set(framework.offers)) {
    if (!kept.contains(offers_.at(id).role)) Rescind(id);
  }
  const Role::Terms terms(framework.Sharer(), framework.Has(Capability::GPU_RESOURCES));
  for (auto& [name, role] : framework.roles) {
    if (!kept.contains(name) || role.terms != terms) RemoveDemand(role);
  }
  std::erase_if(framework.roles, [&](const auto& role) { return !kept.contains(role.first); });
  if (roles.empty()) framework.unresponsive.reset();
  for (const std::string& name : roles) {
    framework.roles[name].suppressed = suppressed.contains(name);
    framework.roles[name].terms = terms;
  }
  SyncDemands(framework);
}

std::vector<Role*> Offers::SelectRoles(Framework& framework, const Call::Roles& roles) {
  const std::set<std::string> names(roles.roles().begin(), roles.roles().end());
  std::vector<Role*> chosen;
  for (auto& [name, role] : framework.roles) {
    if (names.empty() || names.contains(name)) chosen.push_back(&role);
  }
  if (chosen.size() < names.size()) chosen.clear();
  return chosen;
}

void Offers::Suppress(Framework& framework, const Call::Roles& roles) {
  for (Role* role : SelectRoles(framework, roles)) role->suppressed = true;
  SyncDemands(framework);
}

void Offers::Revive(Framework& framework, const Call::Roles& roles) {
  for (Role* role : SelectRoles(framework, roles)) {
    role->suppressed = false;
    RemoveDemand(*role);
  }
  SyncDemands(framework);
}

void Offers::RemoveDemand(Role& role) {
  // This fails if the queue was deleted, because the scheduler has then removed the demand itself.
  if (role.demand != 0) context_.front_ends().RemoveDemand(role.demand).IgnoreError();
  demands_.erase(std::exchange(role.demand, 0));
  role.filters.clear();
}

void Offers::SyncDemands(Framework& framework) {
  for (auto& [name, role] : framework.roles) SyncDemand(framework, name, role);
}

void Offers::OnQueue(Framework& framework, const std::string& queue) {
  for (const std::string& name : {queue, std::string(kAnyRole)}) {
    const auto role = framework.roles.find(name);
    if (role != framework.roles.end() && QueueOf(name) == queue)
      SyncDemand(framework, name, role->second);
  }
}

void Offers::SyncDemand(Framework& framework, const std::string& name, Role& role) {
  if (role.suppressed) return RemoveDemand(role);
  if (FindOpenQueue(context_.core.state(), QueueOf(name)) == nullptr) {
    if (role.demand != 0)
      LogWarning("the Mesos role {} has lost its queue, and gets no offers until it revives", name);
    return RemoveDemand(role);
  }
  // SetYields succeeds only if the scheduler has the demand. It does not if the role had none, or
  // if the queue was deleted and created again.
  if (context_.front_ends().SetYields(role.demand, framework.unresponsive.has_value()).ok()) return;
  RemoveDemand(role);
  FrontEnds::Ask ask{
      .owner = framework.record.owner(),
      .offers = OfferTerms{framework.serial, role.terms.second, framework.unresponsive.has_value()},
      .sharer = role.terms.first};
  ask.spec.set_queue(QueueOf(name));
  ask.spec.mutable_resources()->set_cpu_millis(kMinOfferCpuMillis);
  ask.spec.mutable_resources()->set_memory_bytes(kMinOfferMemory);
  if (const Result<DemandId> demand = context_.front_ends().AddDemand(ask); demand.ok()) {
    demands_[role.demand = *demand] = {&framework, name};
  } else {
    LogWarning("the Mesos role {} gets no offers: {}", name, MessageOf(demand.status()));
  }
}

// A demand's new grants on one node become one offer. A grant that is made and revoked within
// `changes` is never sent.
void Offers::OnGrants(std::span<const GrantChange> changes) {
  std::map<std::pair<DemandId, NodeId>, std::vector<Grant>> fresh;
  for (const auto& [grant, revoked] : changes) {
    if (const auto offer = offer_of_.find(grant.id); offer != offer_of_.end()) {
      Rescind(offer->second);
    } else if (revoked) {
      std::erase_if(fresh[{grant.demand, grant.node}],
                    [id = grant.id](const Grant& one) { return one.id == id; });
    } else if (demands_.contains(grant.demand)) {
      fresh[{grant.demand, grant.node}].push_back(grant);
    }
  }
  // Offers are made in the order of their grants, because each takes a share of the ports that the
  // earlier ones left.
  std::map<GrantId, std::span<const Grant>> in_order;
  for (const auto& [key, grants] : fresh) {
    if (!grants.empty()) in_order[grants.back().id] = grants;
  }
  std::map<Framework*, Event> events;
  for (const auto& [id, grants] : in_order)
    MakeOffer(grants, events[demands_.at(grants.front().demand).first]);
  for (const auto& [framework, event] : events) context_.Send(*framework, event);
}

void Offers::MakeOffer(std::span<const Grant> grants, Event& event) {
  const GrantId id = grants.front().id;
  const auto& [framework, role] = demands_.at(grants.front().demand);
  Offer& offer = offers_[id] = {framework, role, grants.front().node};
  for (const Grant& grant : grants) {
    offer.grants.push_back(grant.id);
    offer.size.Add({grant.resources, grant.reserved});
    offer_of_[grant.id] = id;
  }
  offer.resources = ResourceSet::Of(offer.size);
  AddPorts(offer, grants.back().spare_cpu_millis);
  offer.timer =
      context_.After(std::min(context_.settings.offer_hold, context_.settings.offer_timeout),
                     [this, id] { OnUnanswered(id); });
  framework->offers.insert(id);
  event.set_type(Event::OFFERS);
  Describe(offer, *event.mutable_offers()->add_offers());
}

// An offer gets the same fraction of the node's free ports as it has of the free CPUs. With 2 CPUs
// offered and 6 spare, it gets the lowest quarter of the ports. It also gets all free ports that
// are reserved for its role or for one above it.
void Offers::AddPorts(Offer& offer, int64_t spare_cpu_millis) {
  const v1::NodeSpec& node = context_.core.state().nodes.Find(offer.node)->spec();
  Ports& taken = context_.taken[offer.node].ports;
  const auto add = [&](const std::string& role, Ports ports) {
    taken.Add(ports);
    offer.resources.parts[role].ports = std::move(ports);
  };
  const Ports free = Ports(node.ports()).Without(taken);
  const auto cpus = static_cast<double>(offer.size.shared.cpu_millis);
  const double part = spare_cpu_millis < kMinOfferCpuMillis
                          ? 1
                          : cpus / (cpus + static_cast<double>(spare_cpu_millis));
  add(kAnyRole, free.Lowest(std::llround(part * static_cast<double>(free.Count()))));
  for (const v1::Reserved& reserved : node.reserved()) {
    if (IsWithinQueue(QueueOf(offer.role), reserved.queue()))
      add(reserved.queue(), Ports(reserved.ports()).Without(taken));
  }
}

void Offers::Describe(const Offer& offer, wire::Offer& out) const {
  const Framework& framework = *offer.framework;
  const v1::NodeSpec& node = context_.core.state().nodes.Find(offer.node)->spec();
  out.mutable_id()->set_value(IdOf(offer.grants.front()));
  *out.mutable_framework_id() = framework.info.id();
  out.mutable_agent_id()->set_value(AgentIdOf(offer.node));
  out.set_hostname(node.name());
  *out.mutable_attributes() = AttributesOf(node);
  ResourceSet::WireFormat format{framework.Has(Capability::RESERVATION_REFINEMENT)};
  if (framework.Has(Capability::MULTI_ROLE)) {
    format.allocation_role = offer.role;
    out.mutable_allocation_info()->set_role(offer.role);
  }
  offer.resources.Write(format, *out.mutable_resources());
}

void Offers::OnUnanswered(GrantId id) {
  Offer& offer = offers_.at(id);
  offer.is_stale = true;
  for (const GrantId grant : offer.grants) BERTH_CHECK(context_.front_ends().Yield(grant).ok());
  offer.timer = context_.After(context_.settings.offer_timeout - context_.settings.offer_hold,
                               [this, id] { Rescind(id); });
}

void Offers::Rescind(GrantId id) {
  const Offer offer = Remove(id);
  Release(offer);
  if (offer.is_stale) SetUnresponsive(*offer.framework, true);
  Event event = MakeEvent(Event::RESCIND);
  event.mutable_rescind()->mutable_offer_id()->set_value(IdOf(id));
  context_.Send(*offer.framework, event);
}

// The mark expires by itself, because on a busy cluster offers that yield from the start are
// rescinded before the framework can answer one and so clear the mark.
void Offers::SetUnresponsive(Framework& framework, bool unresponsive) {
  if (framework.unresponsive.has_value() == unresponsive || framework.stream == nullptr) return;
  framework.unresponsive.reset();
  if (unresponsive)
    framework.unresponsive = context_.After(
        context_.settings.offer_timeout, [this, &framework] { SetUnresponsive(framework, false); });
  for (const auto& [name, role] : framework.roles)
    context_.front_ends().SetYields(role.demand, unresponsive).IgnoreError();
}

Offers::Offer Offers::Remove(GrantId id) {
  Offer offer = std::move(offers_.extract(id).mapped());
  offer.timer = {};
  offer.framework->offers.erase(id);
  for (const GrantId grant : offer.grants) offer_of_.erase(grant);
  Ports& taken = context_.taken[offer.node].ports;
  for (const auto& [role, part] : offer.resources.parts) taken = taken.Without(part.ports);
  return offer;
}

// Errors are ignored because some of the grants may already have been revoked or used.
void Offers::Release(const Offer& offer) {
  for (const GrantId grant : offer.grants) context_.front_ends().Release(grant).IgnoreError();
}

std::optional<GrantId> Offers::Find(const Framework& framework, const wire::OfferID& id) const {
  const std::string prefix = context_.id_prefix + "-O";
  if (!id.value().starts_with(prefix)) return std::nullopt;
  const auto number = ParseInteger<GrantId>(std::string_view(id.value()).substr(prefix.size()));
  return number && framework.offers.contains(*number) ? number : std::nullopt;
}

void Offers::Decline(Framework& framework, const Call::Decline& decline) {
  SetUnresponsive(framework, false);
  for (const wire::OfferID& id : decline.offer_ids()) {
    if (const auto found = Find(framework, id))
      ReturnUnused(Remove(*found), decline.filters(), /*was_used=*/false);
  }
}

Result<Offers::Offer> Offers::Consume(Framework& framework, const OfferIds& ids) {
  SetUnresponsive(framework, false);
  Status status = ids.empty() ? Invalid("no offer is named") : Ok();
  Offer all{&framework};
  for (const wire::OfferID& id : ids) {
    const auto found = Find(framework, id);
    if (!found) {
      status.Update(Invalid("offer {} is no longer valid, or is named twice", Quoted(id.value())));
      continue;
    }
    const Offer offer = Remove(*found);
    if (!all.grants.empty() && (offer.node != all.node || offer.role != all.role))
      status.Update(Invalid("the offers must be of one agent and one role"));
    all.role = offer.role;
    all.node = offer.node;
    all.grants.insert(all.grants.end(), offer.grants.begin(), offer.grants.end());
    if (!status.ok()) continue;
    all.size.Add(offer.size);
    all.resources.Add(offer.resources);
  }
  if (status.ok()) return all;
  Release(all);
  return status;
}

void Offers::ReturnUnused(const Offer& offer, const wire::Filters& filters, bool was_used) {
  Release(offer);
  Role& role = offer.framework->roles.at(offer.role);
  const Duration length = LengthOf(filters);
  if (role.demand == 0 || (was_used && length == Duration(0))) return;
  std::list<Role::Filter>& list = role.filters[offer.node];
  if (list.size() == kFiltersPerNode) list.pop_front();
  const auto filter = list.insert(list.end(), Role::Filter{offer.size});
  filter->expiry = context_.After(std::max(length, kMinFilterDuration),
                                  [this, &role, &list, filter, node = offer.node] {
                                    list.erase(filter);
                                    PublishFilters(role, node);
                                  });
  PublishFilters(role, offer.node);
}

void Offers::PublishFilters(Role& role, NodeId node) {
  std::vector<OfferSize> sizes;
  for (const Role::Filter& filter : role.filters.at(node)) sizes.push_back(filter.size);
  if (sizes.empty()) role.filters.erase(node);
  BERTH_CHECK(context_.front_ends().SetDeclined(role.demand, node, std::move(sizes)).ok());
}

}  // namespace berth::mesos
