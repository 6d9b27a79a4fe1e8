#include "api/yarn/asks.h"

#include "api/yarn/applications.h"
#include "api/yarn/containers.h"
#include "api/yarn/queues.h"
#include "base/text.h"
#include "core/queues.h"
#include "model/queue_rules.h"

namespace berth::yarn {
namespace {

// The most asks of one application that are demands at a time. Some ApplicationMasters make a
// separate ask for every container.
constexpr size_t kDemandsPerApplication = 32;

Ask::Key AskKeyOf(const wire::ResourceRequest& row) {
  return {row.priority().value(), row.request_id(), std::max<int64_t>(row.size().memory(), 1),
          std::max(row.size().vcores(), 1)};
}

wire::Resource SizeOf(const Ask::Key& key) {
  return ToSize({int64_t{1000} * key.vcores, key.memory * kMiB});
}

bool SeeksMaster(const Application& application) {
  return application.current().state() == wire::ATTEMPT_SCHEDULED;
}

// Appends the nodes of all NodeManagers on `host`.
void AddNodesOf(const Context& context, const std::string& host, std::vector<NodeId>& nodes) {
  for (auto at = context.node_managers.lower_bound({host, 0});
       at != context.node_managers.end() && at->first.first == host; ++at) {
    const std::optional<NodeId> node = at->second.node;
    if (node && context.state().nodes.Find(*node) != nullptr) nodes.push_back(*node);
  }
}

// Whether the ask may be served only on the hosts that it names. All nodes are in one rack, so a
// request for any rack with relax_locality allows every node. Rack names start with '/'.
bool IsStrict(const Ask& ask) {
  return !ask.relaxes && std::ranges::none_of(ask.places, [](const auto& place) {
    return place.first.starts_with('/') && place.second.relaxes;
  });
}

// Whether the blacklist or strict locality rules out `host`.
bool Refuses(const Attempt& attempt, const Ask& ask, const std::string& host) {
  return attempt.blacklist.contains(host) || (IsStrict(ask) && !ask.places.contains(host));
}

Wishes WishesOf(Context& context, const Application& application, const Ask& ask) {
  Wishes wishes;
  for (const auto& [host, place] : ask.places) AddNodesOf(context, host, wishes.preferred);
  for (const std::string& host : application.attempt.blacklist)
    AddNodesOf(context, host, wishes.avoided);
  if (IsStrict(ask)) {
    for (const auto& [node, manager] : context.by_node) {
      if (!ask.places.contains(manager->report.id().host()) &&
          context.state().nodes.Find(node) != nullptr)
        wishes.avoided.push_back(node);
    }
  }
  if (const int attempts = application.record.attempts_size();
      attempts > 1 && SeeksMaster(application)) {
    const auto& before = application.record.attempts(attempts - 2);
    // If the previous attempt's AM could not be started, prefer every other node.
    if (const NodeManager* failed = context.Find(before.master().node());
        failed != nullptr && !before.has_launch_time()) {
      wishes.preferred.clear();
      for (const auto& [node, manager] : context.by_node) {
        if (manager != failed && context.state().nodes.Find(node) != nullptr)
          wishes.preferred.push_back(node);
      }
    }
  }
  return wishes;
}

void Drop(Context& context, Ask& ask) {
  // This fails if the queue was deleted, because the scheduler has then removed the demand itself.
  context.front_ends().RemoveDemand(ask.demand).IgnoreError();
  context.demands.erase(ask.demand);
  context.withdrawn.insert(std::exchange(ask.demand, 0));
}

// Gives the ask a demand with its current count. A demand's preferences cannot change, so it is
// replaced if `refresh_preferences` finds that they differ.
Status Place(Context& context, Application& application, const Ask::Key& key, Ask& ask,
             bool with_new_wishes) {
  if (ask.demand == 0 || with_new_wishes) {
    Wishes wishes = WishesOf(context, application, ask);
    if (ask.demand != 0 && wishes != ask.wishes) Drop(context, ask);
    ask.wishes = std::move(wishes);
  }
  if (ask.demand != 0) {
    return std::exchange(ask.demanded, ask.count) == ask.count
               ? Ok()
               : context.front_ends().SetCount(ask.demand, ask.count);
  }
  ASSIGN_OR_RETURN(ask.demand,
                   context.front_ends().AddDemand(
                       {.spec = SpecOf(application, SizeOf(key), SeeksMaster(application)),
                        .owner = application.owner(),
                        .count = ask.count,
                        .wishes = ask.wishes,
                        .number = application.record.rank()}));
  ask.demanded = ask.count;
  context.demands[ask.demand] = {application.number(), key};
  return Ok();
}

// Chooses which asks are demands. ApplicationMasters expect their priorities to be served in order,
// so only asks of the lowest priority number that still wants containers are chosen.
void Reconsider(Context& context, Application& application, bool with_new_wishes) {
  Attempt& attempt = application.attempt;
  std::set<Ask::Key> wanted;
  for (const auto& [key, ask] : attempt.asks) {
    if (wanted.size() == kDemandsPerApplication ||
        (!wanted.empty() && key.priority != wanted.begin()->priority))
      break;
    if (ask.count > 0) wanted.insert(key);
  }
  for (const Ask::Key& key : std::exchange(attempt.demanding, wanted)) {
    if (wanted.contains(key)) continue;
    Ask& ask = attempt.asks.at(key);
    Drop(context, ask);
    if (ask.count == 0) attempt.asks.erase(key);
  }
  for (const Ask::Key& key : wanted) {
    const Status placed = Place(context, application, key, attempt.asks.at(key), with_new_wishes);
    if (!placed.ok()) return End(context, application, wire::FAILED, MessageOf(placed));
  }
}

}  // namespace

v1::JobSpec SpecOf(const Application& application, const wire::Resource& size, bool is_master) {
  v1::JobSpec spec;
  spec.set_queue(application.record.queue());
  spec.set_job_set(Format(application.id()));
  spec.set_priority(application.submission().priority().value());
  spec.add_main()->add_command(is_master ? "application-master" : "container");
  (*spec.mutable_labels())["yarn/application"] = application.submission().name();
  *spec.mutable_resources() = ToResources(size).ToMessage();
  spec.set_launched_by(kYarn);
  spec.set_preemptible(!is_master);
  // berth never runs a container again. Its ApplicationMaster decides whether to ask for another.
  spec.set_preemption_is_final(true);
  spec.set_loss_is_failure(true);
  spec.set_retries(0);
  return spec;
}

Result<wire::Resource> CheckSize(Context& context, const std::string& queue,
                                 const wire::Resource& asked) {
  const wire::Resource largest = ToSize(context.totals().largest);
  if (asked.memory() < 0 || asked.vcores() < 0 || asked.memory() > largest.memory() ||
      asked.vcores() > largest.vcores()) {
    return As(
        kBadAsk,
        Invalid("a container cannot have {} MB and {}: the largest NodeManager has {} MB and {}",
                asked.memory(), Plural(asked.vcores(), "vcore"), largest.memory(),
                Plural(largest.vcores(), "vcore")));
  }
  for (const wire::Resource::Amount& amount : asked.amounts()) {
    if (amount.value() != 0 && amount.name() != "memory-mb" && amount.name() != "vcores")
      return As(kBadAsk, Invalid("berth gives containers only memory and vcores, not {}",
                                 Quoted(amount.name())));
  }
  const wire::Resource size = SizeOf(
      {.memory = std::max<int64_t>(asked.memory(), 1), .vcores = std::max(asked.vcores(), 1)});
  stored::Template shared;
  *shared.mutable_spec()->mutable_resources() = ToResources(size).ToMessage();
  ASSIGN_OR_RETURN(const Queue* found, FindQueue(context.state(), queue));
  RETURN_IF_ERROR(As(kBadAsk, ApplyQueue(*found->settings, shared)));
  if (const Resources wanted = ToResources(size);
      WithinLimits(context.state(), queue, wanted) != wanted)
    return As(kBadAsk, Invalid("{} is more than the limits of queue '{}' allow",
                               FormatResources(wanted), queue));
  return size;
}

Status CheckRows(Context& context, const std::string& queue, const Rows& rows) {
  const wire::Resource* checked = nullptr;
  for (const wire::ResourceRequest& row : rows) {
    if (!row.node_labels().empty())
      return As(kBadLabels, Invalid("NodeManagers have no labels here, so none has {}",
                                    Quoted(row.node_labels())));
    if (row.count() < 0 || row.count() > limits::kArraySize)
      return As(kBadAsk,
                Invalid("{} containers are not between 0 and {}", row.count(), limits::kArraySize));
    if (row.place().size() > limits::kIdentifierBytes)
      return As(kBadAsk, Invalid("{} is too long for a host or a rack", Quoted(row.place())));
    // The requests of one ask are adjacent and have the same size, which is checked only once.
    if (row.count() == 0 ||
        (checked != nullptr && checked->SerializeAsString() == row.size().SerializeAsString()))
      continue;
    RETURN_IF_ERROR(CheckSize(context, queue, row.size()).status());
    checked = &row.size();
  }
  return Ok();
}

void SetRows(Application& application, const Rows& rows) {
  auto& asks = application.attempt.asks;
  for (const wire::ResourceRequest& row : rows) {
    Ask& ask = asks[AskKeyOf(row)];
    if (row.place() == "*") {
      ask.count = row.count();
      ask.relaxes = row.relax_locality();
    } else if (row.count() > 0) {
      ask.places[row.place()] = {row.count(), row.relax_locality()};
    } else {
      ask.places.erase(row.place());
    }
  }
  for (const wire::ResourceRequest& row : rows) {
    const auto ask = asks.find(AskKeyOf(row));
    if (ask != asks.end() && ask->second.count == 0 && ask->second.demand == 0) asks.erase(ask);
  }
}

void Demand(Context& context, Application& application) {
  Reconsider(context, application, /*with_new_wishes=*/true);
}

void AskAgain(Context& context, Application& application, const Ask::Key& key, const Ask& served) {
  Ask& ask =
      application.attempt.asks.try_emplace(key, Ask{.relaxes = served.relaxes}).first->second;
  ++ask.count;
  for (const auto& [host, place] : served.places) ++ask.places[host].count;
  Demand(context, application);
}

void Withdraw(Context& context, Application& application) {
  for (const Ask::Key& key : std::exchange(application.attempt.demanding, {}))
    Drop(context, application.attempt.asks.at(key));
}

void TakeGrants(Context& context, std::span<const GrantChange> changes) {
  std::set<GrantId> revoked;
  for (const GrantChange& change : changes) {
    if (change.revoked) revoked.insert(change.grant.id);
  }
  // The applications that got a grant. The value is true if one had to be released, which suggests
  // that the demand's preferences are out of date.
  std::map<int32_t, bool> touched;
  for (const auto& [grant, is_revocation] : changes) {
    const auto demand = context.demands.find(grant.demand);
    if (context.withdrawn.contains(grant.demand))
      context.front_ends().Release(grant.id).IgnoreError();
    if (is_revocation || demand == context.demands.end()) continue;
    const auto [number, key] = demand->second;
    Application& application = context.applications.at(number);
    Ask& ask = application.attempt.asks.at(key);
    --ask.demanded;
    bool& is_stale = touched[number];
    const auto manager = context.by_node.find(grant.node);
    if (revoked.contains(grant.id) || ask.count == 0 || manager == context.by_node.end() ||
        Refuses(application.attempt, ask, manager->second->report.id().host())) {
      context.front_ends().Release(grant.id).IgnoreError();
      is_stale = true;
      continue;
    }
    Ask served{.count = 1, .relaxes = !IsStrict(ask)};
    --ask.count;
    if (const auto place = ask.places.find(manager->second->report.id().host());
        place != ask.places.end()) {
      served.places[place->first].count = 1;
      --place->second.count;
      if (place->second.count == 0) ask.places.erase(place);
    }
    const Status made =
        MakeContainer(context, application, *manager->second, grant, {key, std::move(served)});
    if (made.ok()) continue;
    context.front_ends().Release(grant.id).IgnoreError();
    End(context, application, wire::FAILED, MessageOf(made));
  }
  for (const auto& [number, is_stale] : touched) {
    if (const auto found = context.applications.find(number); found != context.applications.end())
      Reconsider(context, found->second, is_stale);
  }
}

}  // namespace berth::yarn
