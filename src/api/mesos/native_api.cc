#include "api/mesos/native_api.h"

#include "base/utf8.h"

namespace berth::mesos {

v1::ListFrameworksResponse ListFrameworks(const Summary& summary, const State& state,
                                          const Viewer& viewer) {
  struct Totals {
    int64_t tasks = 0;
    int64_t offers = 0;
    Resources allocated;
  };
  StringMap<Totals> totals;
  stored::MesosTask task;
  state.ForEachRecord(kTaskRecords, [&](const std::string& bytes) {
    BERTH_CHECK(task.ParseFromString(bytes));
    if (IsTerminal(static_cast<wire::TaskState>(task.state()))) return;
    Totals& own = totals[task.framework_id()];
    ++own.tasks;
    own.allocated.Add(Resources::From(task.resources()));
  });
  for (const Summary::OfferEntry& offer : summary.offers) ++totals[offer.framework_id].offers;

  v1::ListFrameworksResponse list;
  list.set_served(true);
  for (const Summary::FrameworkEntry& one : summary.frameworks) {
    wire::FrameworkInfo info;
    BERTH_CHECK(info.ParseFromString(one.record.info()));
    v1::Framework out;
    bool is_seen = viewer.Sees(one.record.owner(), "");
    for (const std::string& role : RolesOf(info)) {
      out.add_queues(QueueOf(role));
      is_seen = is_seen || viewer.Sees(one.record.owner(), QueueOf(role));
    }
    if (!is_seen) continue;
    out.set_id(ToValidUtf8(info.id().value()));
    out.set_name(ToValidUtf8(info.name()));
    out.set_url(ToValidUtf8(info.webui_url()));
    out.set_owner(one.record.owner());
    out.set_connected(one.connected);
    out.set_subscribe_time_us(one.record.subscribe_time_us());
    out.set_remove_time_us(one.record.remove_time_us());
    const Totals& own = totals[info.id().value()];
    out.set_tasks(own.tasks);
    out.set_offers(own.offers);
    *out.mutable_allocated() = own.allocated.ToMessage();
    *list.add_frameworks() = std::move(out);
  }
  std::ranges::sort(*list.mutable_frameworks(), std::greater(), &v1::Framework::subscribe_time_us);
  return list;
}

}  // namespace berth::mesos
