// `berth drain`.
#include <thread>

#include "base/os/system.h"
#include "base/strings.h"
#include "cli/command.h"
#include "cli/output/job_text.h"
#include "cli/output/terminal.h"
#include "model/state.h"
#include "text/dates.h"
#include "text/proto_json/native.h"

namespace berth::cli {
namespace {

constexpr Duration kDrainPollInterval = std::chrono::milliseconds(200);

// Says what the drain will do to a job. `job` must include its spec.
std::string DescribeDrainEffect(const v1::Job& job, const v1::Cordon& cordon) {
  if (job.state() != v1::JOB_STATE_ACTIVE) return "has been told to stop";
  const v1::JobSpec& spec = job.spec();
  const v1::Run& run = *job.runs().rbegin();
  const int64_t end_us = run.lease_time_us() + 1000 * spec.time_limit_ms();
  const int64_t deadline_us = cordon.drain_time_us();
  if (spec.time_limit_ms() > 0 && (deadline_us == 0 || end_us <= deadline_us))
    return "ends by " + FormatTime(FromMicros(end_us));
  if (deadline_us == 0) return "runs on, with no time limit";
  return fmt::format("{}{}",
                     spec.no_requeue() || spec.preemption_is_final() ? "stopped for good"
                                                                     : "stopped and queued again",
                     spec.has_gang() ? ", with its gang" : "");
}

class Drain final : public ClientCommand {
 public:
  Manual manual() const override {
    return {.usage = "drain node NAME [flags]",
            .about =
                "Cordons a node, and lists the jobs that run there, with their owners. Those\n"
                "that still run at the deadline are preempted: they get their --signal and their\n"
                "grace period, and are queued again. 'berth uncordon' ends the drain.",
            .examples =
                "berth drain node gpu07 --deadline 2h --reason 'new disk' --dry-run\n"
                "berth drain node gpu07 --deadline now --wait && ssh gpu07 reboot"};
  }

  Options options() override {
    const Options own = {
        {"deadline", "TIME", "Such as now, 2h or 'friday 18:00'. Default: the jobs may finish.",
         [this](std::string_view text) {
           const Time now = WallNow();
           ASSIGN_OR_RETURN(const Time deadline, ParseFutureTime(text, now));
           request_.set_drain_after_ms(Millis(deadline - now));
           return Ok();
         }},
        {"reason", "TEXT", "Stored with your name and the time.",
         Store(*request_.mutable_reason())},
        {"dry-run", "", "Only lists the jobs.", Store(dry_run_)},
        {"wait", "", "Returns once the node is empty.", Store(waits_)},
        JsonOption("Prints the cordon and the jobs as JSON.")};
    return Join({own, ServerOptions()});
  }

  Result<int> Run(const Flags& flags) override {
    if (flags.operands.size() != 2 || flags.operands[0] != "node")
      return UsageError("say node, and then its name");
    request_.set_kind(v1::CORDON_KIND_NODE);
    RETURN_IF_ERROR(AsUsageError(Store(*request_.mutable_name())(flags.operands[1])));
    ASSIGN_OR_RETURN(Client client, Connect());
    // Cordon first without the deadline, so that the list is made when no more jobs can start on
    // the node, and before any is stopped.
    v1::CordonRequest first = request_;
    first.clear_drain_after_ms();
    first.set_dry_run(dry_run_);
    ASSIGN_OR_RETURN(v1::Cordon cordon, client.SetCordon(first));
    ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs, FindJobs(client, cordon.name()));
    request_.set_dry_run(dry_run_);
    if (request_.has_drain_after_ms()) {
      ASSIGN_OR_RETURN(cordon, client.SetCordon(request_));
    }
    json() ? PrintJson(cordon, jobs) : PrintTable(cordon, jobs);
    if (waits_ && !dry_run_)
      RETURN_IF_ERROR(RetryWhileDisconnected(client, [&] { return AwaitEmpty(client, cordon); }));
    return 0;
  }

 private:
  static Result<std::optional<v1::NodeStatus>> FindNode(Client& client, const std::string& name) {
    ASSIGN_OR_RETURN(const auto list, client.ListNodes());
    const auto node =
        std::ranges::find(list.nodes(), name, [](const auto& one) { return FullName(one.node()); });
    return node == list.nodes().end() ? std::nullopt : std::optional(*node);
  }

  // Appends the jobs in `states` that have a live run on the node.
  static Status AddJobs(Client& client, const std::string& node,
                        std::initializer_list<v1::JobState> states, std::vector<v1::Job>& jobs) {
    v1::ListJobsRequest request;
    request.set_brief(true);
    request.mutable_selection()->set_node(node);
    request.mutable_selection()->set_all_users(true);
    for (const v1::JobState state : states) request.mutable_selection()->add_states(state);
    return client.ListJobs(request, [&](const v1::ListJobsResponse& page) {
      for (const v1::Job& job : page.jobs()) {
        if (job.runs().rbegin()->state() != v1::RUN_STATE_ENDED) jobs.push_back(job);
      }
    });
  }

  static Result<std::vector<v1::Job>> FindJobs(Client& client, const std::string& node) {
    std::vector<v1::Job> jobs;
    RETURN_IF_ERROR(AddJobs(client, node, {v1::JOB_STATE_ACTIVE}, jobs));
    // A cancelled or preempted job keeps its run until the processes have exited. Searching for
    // such jobs reads history, so it is done only if the node has more runs than were found above.
    ASSIGN_OR_RETURN(const std::optional<v1::NodeStatus> status, FindNode(client, node));
    if (status && status->runs() > std::ssize(jobs))
      RETURN_IF_ERROR(
          AddJobs(client, node, {v1::JOB_STATE_CANCELLED, v1::JOB_STATE_PREEMPTED}, jobs));
    for (v1::Job& job : jobs) {
      v1::GetJobRequest lookup;
      lookup.set_id(job.id());
      *job.mutable_spec() = client.GetJob(lookup).value_or(v1::Job()).spec();
    }
    return jobs;
  }

  static void PrintJson(const v1::Cordon& cordon, const std::vector<v1::Job>& jobs) {
    std::vector<std::string> texts;
    std::ranges::transform(jobs, std::back_inserter(texts), ToJson);
    Print(fmt::format("{{\"cordon\":{},\"jobs\":[{}]}}\n", ToJson(cordon), fmt::join(texts, ",")));
  }

  void PrintTable(const v1::Cordon& cordon, const std::vector<v1::Job>& jobs) const {
    Table table({"ID", "USER", "QUEUE", "NAME", "RAN", "OUTLOOK"});
    for (const v1::Job& job : jobs) {
      table.Add({job.short_id(), job.owner(), job.queue(), job.name(),
                 RunTime(*job.runs().rbegin()), DescribeDrainEffect(job, cordon)});
    }
    if (!jobs.empty()) table.Print();
    const int64_t deadline_us = cordon.drain_time_us();
    PrintNote(fmt::format("{} {}, with {}{}", dry_run_ ? "would drain" : "draining", cordon.name(),
                          Plural(std::ssize(jobs), "job"),
                          deadline_us != 0 ? ", at " + FormatTime(FromMicros(deadline_us)) : ""));
  }

  static Status AwaitEmpty(Client& client, const v1::Cordon& cordon) {
    for (;; std::this_thread::sleep_for(kDrainPollInterval)) {
      ASSIGN_OR_RETURN(const std::optional<v1::NodeStatus> node, FindNode(client, cordon.name()));
      if (!node) return Ok();
      if (!node->has_cordon()) return Invalid("the cordon of {} has been lifted", cordon.name());
      if (node->runs() == 0) return Ok();
    }
  }

  v1::CordonRequest request_;
  bool dry_run_ = false;
  bool waits_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeDrain() { return std::make_unique<Drain>(); }

}  // namespace berth::cli
