#include "export/control_plane.h"

#include "base/strings.h"
#include "model/state.h"

namespace berth {
namespace {

// Events that release 304de25 stored lack the flag, and have this reason in its place.
bool DeletesSettings(const stored::ControlEvent& event) {
  return event.deletes_settings() || event.cordon_lifted().reason() == "its settings were deleted";
}

template <class Action>
Action& Fill(const stored::ControlEvent& event, Action& out) {
  const stored::BulkAction& action = event.bulk_action();
  out.set_name(action.name());
  out.set_requestor(event.author());
  *out.mutable_priorityclasses() = action.priority_classes();
  if constexpr (requires { out.queues(); }) *out.mutable_queues() = action.queues();
  if constexpr (requires { out.pools(); }) *out.mutable_pools() = action.pools();
  return out;
}

void DescribeBulkAction(const stored::ControlEvent& event, controlplaneevents::Event& out) {
  const stored::BulkAction& action = event.bulk_action();
  if (action.kind() == v1::CORDON_KIND_EXECUTOR) {
    Fill(event,
         action.preempts() ? *out.mutable_preemptonexecutor() : *out.mutable_cancelonexecutor());
  } else if (action.kind() == v1::CORDON_KIND_NODE) {
    auto& on_node =
        Fill(event, action.preempts() ? *out.mutable_preemptonnode() : *out.mutable_cancelonnode());
    const auto [executor, name] = SplitOnce(action.name(), '/');
    on_node.set_executor(std::string(executor));
    on_node.set_name(std::string(name.value_or("")));
  } else if (action.preempts()) {
    Fill(event, *out.mutable_preemptonqueue());
  } else {
    auto& cancel = Fill(event, *out.mutable_cancelonqueue());
    if (action.queued()) cancel.add_jobstates(controlplaneevents::QUEUED);
    for (const int state : action.run_states()) {
      // berth's state "leased" covers both LEASED and PENDING in Armada.
      if (state == v1::RUN_STATE_LEASED) cancel.add_jobstates(controlplaneevents::LEASED);
      cancel.add_jobstates(state == v1::RUN_STATE_LEASED ? controlplaneevents::PENDING
                                                         : controlplaneevents::RUNNING);
    }
  }
}

}  // namespace

std::optional<controlplaneevents::Event> ToControlPlaneEvent(const stored::ControlEvent& event) {
  controlplaneevents::Event out;
  const v1::Cordon& cordon = event.has_cordon_set() ? event.cordon_set() : event.cordon_lifted();
  if (event.has_bulk_action()) {
    DescribeBulkAction(event, out);
  } else if (event.has_executor_deleted()) {
    out.mutable_executordelete()->set_name(event.executor_deleted());
    out.mutable_executordelete()->set_requestor(event.author());
  } else if (cordon.kind() != v1::CORDON_KIND_EXECUTOR) {
    return std::nullopt;
  } else if (DeletesSettings(event)) {
    out.mutable_executorsettingsdelete()->set_name(cordon.name());
  } else {
    auto& settings = *out.mutable_executorsettingsupsert();
    settings.set_name(cordon.name());
    settings.set_cordoned(event.has_cordon_set());
    settings.set_cordonreason(cordon.reason());
    settings.set_setbyuser(event.author());
  }
  out.mutable_created()->set_seconds(event.time_us() / 1'000'000);
  out.mutable_created()->set_nanos(static_cast<int32_t>(event.time_us() % 1'000'000 * 1000));
  return out;
}

}  // namespace berth
