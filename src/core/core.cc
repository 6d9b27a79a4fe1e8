#include "core/core.h"

#include "core/runs.h"
#include "model/spec.h"

namespace berth {
namespace {

// Keys stay in memory this long, so that a lookup in history is hardly ever overtaken.
constexpr Duration kKeysInMemory = std::chrono::seconds(10);

Scheduler& Attached(Scheduler& scheduler, Model& model) {
  model.Observe(scheduler);
  return scheduler;
}

}  // namespace

Core::Core(Model model, Presence presence, LossPolicy policy, Now now)
    : recorder_(std::move(model)),
      agents_(recorder_, Attached(scheduler_, recorder_.model()), policy, std::move(presence),
              now.steady) {
  SetTime(now);
  v1::Queue queue;
  queue.set_name(std::string(kDefaultQueue));
  if (recorder_.state().queues.Find(queue.name()) == nullptr) {
    BERTH_CHECK(CreateQueue(queue, "").ok());
  }
}

void Core::SetTime(Now now) {
  recorder_.SetTime(now.wall);
  agents_.SetTime(now.steady);
}

int64_t Core::Cancel(std::span<const JobRange> ranges, const std::string& author,
                     const std::string& reason) {
  const State& state = recorder_.state();
  int64_t cancelled = 0;
  std::vector<Job> victims;
  for (const JobRange& range : ranges) {
    const Job* first = state.FindJob(range.first());
    state.jobs.Scan(first != nullptr ? first->id() : range.first(), [&](const Job& job) {
      if (job.id() > range.last()) return false;
      const auto members = job.range().Between(range.index, range.last().index);
      if (members && !HasEnded(job.state)) victims.push_back(job.Narrowed(*members));
      return true;
    });
    for (const Job& job : victims) {
      CancelJob(recorder_, job, author, reason);
      if (job.LiveRun() != nullptr) agents_.Stop(job);
      cancelled += job.count;
    }
    victims.clear();
  }
  return cancelled;
}

void Core::Retire(uint64_t sequence) {
  recorder_.model().Retire(sequence, recorder_.time() - kKeysInMemory);
}

bool Core::Advance(int budget) {
  for (; budget > 0; --budget) {
    if (agents_.LoseNext()) continue;
    const auto placement = scheduler_.Propose();
    if (!placement) return false;
    BERTH_CHECK(agents_.presence().IsReady(placement->node));
    agents_.Launch(Lease(recorder_, *placement));
  }
  return true;
}

Step Core::TakeStep() {
  Step step{.row = recorder_.TakeRow(), .effects = recorder_.TakeEffects()};
  step.view = std::make_shared<const View>(View{recorder_.state(), agents_.presence()});
  return step;
}

}  // namespace berth
