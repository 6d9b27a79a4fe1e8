// Reads a simulation's reservations and maintenance windows.
#include "base/strings.h"
#include "sim/input/readers.h"

namespace berth::sim {
namespace {

auto IntoMoment(Duration& target) {
  return [&target](const Field& field) {
    ASSIGN_OR_RETURN(target, field.Parsed(ParseDuration));
    return Ok();
  };
}

auto IntoTexts(google::protobuf::RepeatedPtrField<std::string>& target) {
  return [&target](const Field& field) {
    ASSIGN_OR_RETURN(const std::vector<std::string> texts, field.Texts());
    target.Add(texts.begin(), texts.end());
    return Ok();
  };
}

auto IntoSwitch(bool& target) {
  return [&target](const Field& field) {
    ASSIGN_OR_RETURN(target, field.Boolean());
    return Ok();
  };
}

Status ReadSelectedLabels(const Field& map, v1::ReserveRequest& request) {
  ASSIGN_OR_RETURN(const auto members, map.Members());
  for (const Field& member : members) {
    ASSIGN_OR_RETURN((*request.mutable_node_selector())[std::string(member.key())], member.Text());
  }
  return Ok();
}

Status ReadOneReservation(const Field& item, PlannedReservation& planned) {
  planned.where = item.Where();
  v1::ReserveRequest& request = planned.request;
  bool all_nodes = false;
  bool maintenance = false;
  RETURN_IF_ERROR(
      item.Read({{"name", Into(*request.mutable_name())},
                 {"announce", IntoMoment(planned.announce)},
                 {"start", IntoMoment(planned.start)},
                 {"end", IntoMoment(planned.end)},
                 {"nodes", IntoTexts(*request.mutable_nodes())},
                 {"count",
                  [&](const Field& field) {
                    ASSIGN_OR_RETURN(const int64_t count, field.Parsed(Between(1, kMaxNodes)));
                    request.set_count(static_cast<uint32_t>(count));
                    return Ok();
                  }},
                 {"allNodes", IntoSwitch(all_nodes)},
                 {"pool", Into(*request.mutable_pool())},
                 {"select", [&](const Field& map) { return ReadSelectedLabels(map, request); }},
                 {"for", IntoTexts(*request.mutable_subjects())},
                 {"maintenance", IntoSwitch(maintenance)},
                 {"reason", Into(*request.mutable_reason())}}));
  request.set_all_nodes(all_nodes);
  request.set_maintenance(maintenance);
  if (!item.Has("start") || !item.Has("end")) return item.Fail("it needs a start and an end");
  if (planned.start < planned.announce) return item.Fail("it starts before it is announced");
  return planned.end > planned.start ? Ok() : item.Fail("its end is not after its start");
}

}  // namespace

Status ReadReservations(const Field& document, Workload& workload) {
  return document.Read({{"reservations", [&](const Field& list) {
                           return list.ForEachItem([&](const Field& item) {
                             return ReadOneReservation(item, workload.reservations.emplace_back());
                           });
                         }}});
}

}  // namespace berth::sim
