#include "views/queries/job_finder.h"

#include <absl/container/node_hash_map.h>

#include <array>
#include <climits>
#include <numeric>

#include "base/strings.h"
#include "model/jobs/arrays.h"
#include "views/queries/describe_jobs.h"
#include "views/queries/pager.h"

namespace berth {
namespace {

class CountsByState {
 public:
  void Add(const JobColumns& job) { jobs_[job.state] += job.members.count; }
  int64_t Sum() const { return std::accumulate(jobs_.begin(), jobs_.end(), int64_t{0}); }

  v1::JobCounts ToMessage() const {
    v1::JobCounts counts;
    for (int state = 0; state < v1::JobState_ARRAYSIZE; ++state)
      Count(static_cast<v1::JobState>(state), jobs_[state], counts);
    return counts;
  }

 private:
  std::array<int64_t, v1::JobState_ARRAYSIZE> jobs_{};
};

// Empty for the fields that are not text.
std::string_view TextOf(const JobColumns& job, v1::JobField field) {
  switch (field) {
    case v1::JOB_FIELD_NAME: return job.name;
    case v1::JOB_FIELD_QUEUE: return job.queue;
    case v1::JOB_FIELD_JOB_SET: return job.job_set;
    case v1::JOB_FIELD_USER: return job.owner;
    case v1::JOB_FIELD_NODE: return job.node;
    default: return {};
  }
}

// Visits the selected records of memory and history, in no particular order. For jobs in memory,
// `node` is filled in only if the selector or `field` needs it.
template <class Visit>
Status ForEachSelected(const Selector& selector, v1::JobField field, const State& state,
                       const History& history, Visit visit) {
  const IdSpan whole{selector.spans().front().first, selector.spans().back().last};
  const bool has_ids = whole.first != IdSpan::Everything().first;
  const auto take = [&](const JobColumns& job) {
    if (!selector.Matches(job)) return;
    if (!has_ids) return visit(job);
    selector.ForEachPart(job.members, [&](const JobRange& members) {
      JobColumns part = job;
      part.members = members;
      visit(part);
    });
  };

  std::vector<std::string_view> nodes;
  if (field == v1::JOB_FIELD_NODE || !selector.filter().node().empty())
    state.ForEachNodeEver([&](const Node& node) { nodes.emplace_back(node.name()); });
  // Newest first, which is the default order: the page fills early, and the pager then rejects the
  // remaining jobs with one comparison each.
  state.jobs.ScanDown(whole.last, [&](const Job& job) {
    const bool on_node = !nodes.empty() && job.LastRun() != nullptr;
    take(JobColumns::Of(job, on_node ? nodes[job.progress().node_id()] : std::string_view()));
    return !has_ids || whole.first < job.id();
  });
  return history.Scan(selector.HistoryQuery(state), whole, take);
}

// The summary of an array or gang that is shown as one row. It covers only the selected members.
struct FoldedRow {
  void Add(const JobColumns& job) {
    const JobId id = job.members.first();
    counts.Add(job);
    first = std::min(first, id);
    lead = std::min(lead, {FoldRank(job.state), id});
    if (job.state == v1::JOB_STATE_QUEUED) first_queued = std::min(first_queued, id);
    is_live = is_live || !HasEnded(job.state);
    end_time_us = is_live ? 0 : std::max(end_time_us, job.end_time_us);
  }

  static constexpr JobId kNone{UINT64_MAX};

  std::string sort_text;
  CountsByState counts;
  JobId first = kNone;
  // FoldRank and id of the member that gives the row its state.
  std::pair<int, JobId> lead{INT_MAX, kNone};
  JobId first_queued = kNone;
  bool is_live = false;
  int64_t end_time_us = 0;
};

class Finder {
 public:
  struct Row {
    JobId id;
    const FoldedRow* folded = nullptr;
  };

  Finder(const v1::FindJobsRequest& request, Pager<Row> pager)
      : folds_(request.fold()), field_(request.sort_by()), pager_(std::move(pager)) {}

  void Add(const JobColumns& job) {
    counts_.Add(job);
    latest_submit_time_us_ = std::max(latest_submit_time_us_, job.submit_time_us);
    if (folds_ && (job.is_array || !job.gang.empty())) return FoldOf(job).Add(job);
    rows_ += job.members.count;
    const int64_t number = NumberOf(FoldRank(job.state), job.end_time_us);
    for (uint32_t at = 0; at < job.members.count; ++at) {
      const JobId id = job.members.At(pager_.ascending() ? at : job.members.count - 1 - at);
      if (!pager_.Offer({number, TextOf(job, field_), id}, {id})) break;
    }
  }

  Result<v1::FindJobsResponse> Finish(const View& view, const History& history) && {
    const auto offer = [&](const FoldedRow& folded) {
      ++rows_;
      pager_.Offer(
          {NumberOf(folded.lead.first, folded.end_time_us), folded.sort_text, folded.first},
          {folded.lead.second, &folded});
    };
    for (const auto& [number, folded] : arrays_) offer(folded);
    for (const auto& [key, folded] : gangs_) offer(folded);

    v1::FindJobsResponse response;
    response.set_total_rows(rows_);
    response.set_latest_submit_time_us(latest_submit_time_us_);
    *response.mutable_counts() = counts_.ToMessage();
    JobDescriber describer(view);
    for (const Row& row : std::move(pager_).Take()) {
      ASSIGN_OR_RETURN(const std::optional<Job> job, FindMember(row.id, view.state, history));
      if (!job) continue;  // The job has expired since the scan.
      v1::JobRow& out = *response.add_rows();
      const bool holds_node =
          job->needs().exclusive && job->LastRun() != nullptr && job->state != v1::JOB_STATE_QUEUED;
      *out.mutable_resources() =
          (holds_node ? job->Allocation() : job->needs().resources).ToMessage();
      out.set_priority(job->priority());
      if (row.folded == nullptr) {
        describer.Describe(*job, *out.mutable_job());
      } else {
        DescribeFolded(*row.folded, *job, view.state, describer, out);
      }
    }
    return response;
  }

 private:
  int64_t NumberOf(int state_rank, int64_t end_time_us) const {
    if (field_ == v1::JOB_FIELD_STATE) return state_rank;
    return field_ == v1::JOB_FIELD_END_TIME ? end_time_us : 0;
  }

  FoldedRow& FoldOf(const JobColumns& job) {
    FoldedRow& folded = job.gang.empty()
                            ? arrays_[job.members.number]
                            : gangs_[PackWords(std::array{job.queue, job.owner, job.gang})];
    // The row is sorted by the text of its first member. Members run on different nodes, so a
    // folded row has no node to sort by.
    if (field_ != v1::JOB_FIELD_NODE && job.members.first() < folded.first)
      folded.sort_text = TextOf(job, field_);
    return folded;
  }

  static void DescribeFolded(const FoldedRow& folded, const Job& lead, const State& state,
                             JobDescriber& describer, v1::JobRow& out) {
    v1::Job& job = *out.mutable_job();
    describer.Fold(lead, job);
    if (const Job* queued = state.FindJob(folded.first_queued))
      describer.Fold(queued->Narrowed(JobRange::Of(folded.first_queued)), job);
    *job.mutable_members() = folded.counts.ToMessage();
    job.set_end_time_us(folded.end_time_us);
    job.clear_use();
    const v1::Gang* gang = lead.shared().gang.get();
    if (gang != nullptr) out.set_gang(gang->id());
    // A gang's id can be reused once the gang is complete, so a row can have more members than the
    // gang's size.
    out.set_size(std::max(folded.counts.Sum(), gang != nullptr
                                                   ? int64_t{gang->size()}
                                                   : CountMembers(lead.submission->array())));
  }

  bool folds_;
  v1::JobField field_;
  Pager<Row> pager_;
  CountsByState counts_;
  int64_t rows_ = 0;
  int64_t latest_submit_time_us_ = 0;
  absl::node_hash_map<uint64_t, FoldedRow> arrays_;
  absl::node_hash_map<std::string, FoldedRow> gangs_;
};

struct Group {
  CountsByState counts;
  int64_t latest_submit_time_us = 0;
};

// The states' names in lower case, such as "queued", indexed by v1::JobState.
std::array<std::string, v1::JobState_ARRAYSIZE> StateWords() {
  std::array<std::string, v1::JobState_ARRAYSIZE> words;
  for (int state = 0; state < v1::JobState_ARRAYSIZE; ++state) {
    const std::string& name = v1::JobState_Name(state);
    words[state] = Lower(name.substr(name.rfind('_') + 1));
  }
  return words;
}

}  // namespace

Result<v1::FindJobsResponse> FindJobs(const v1::FindJobsRequest& request, const Viewer& viewer,
                                      const View& view, const History& history) {
  if (!v1::JobField_IsValid(request.sort_by())) return Invalid("sort_by: it is not a field");
  ASSIGN_OR_RETURN(auto pager, Pager<Finder::Row>::Of(request.page()));
  ASSIGN_OR_RETURN(const Selector selector,
                   Selector::Resolve(request.selection(), viewer, view.state, history));
  Finder finder(request, std::move(pager));
  RETURN_IF_ERROR(ForEachSelected(selector, request.sort_by(), view.state, history,
                                  [&](const JobColumns& job) { finder.Add(job); }));
  return std::move(finder).Finish(view, history);
}

Result<v1::GroupJobsResponse> GroupJobs(const v1::GroupJobsRequest& request, const Viewer& viewer,
                                        const View& view, const History& history) {
  const v1::JobField field = request.group_by();
  if (field < v1::JOB_FIELD_STATE || field > v1::JOB_FIELD_NODE)
    return Invalid("group_by: choose the state, name, queue, job set, user or node");
  if (!v1::GroupOrder_IsValid(request.sort_by())) return Invalid("sort_by: it is not an order");
  using Groups = StringMap<Group>;
  ASSIGN_OR_RETURN(auto pager, Pager<const Groups::value_type*>::Of(request.page()));
  ASSIGN_OR_RETURN(const Selector selector,
                   Selector::Resolve(request.selection(), viewer, view.state, history));

  const auto states = StateWords();
  Groups groups;
  auto last = groups.end();
  CountsByState all;
  RETURN_IF_ERROR(ForEachSelected(selector, field, view.state, history, [&](const JobColumns& job) {
    const std::string_view name =
        field == v1::JOB_FIELD_STATE ? states[job.state] : TextOf(job, field);
    if (last == groups.end() || last->first != name) last = groups.try_emplace(name).first;
    Group& group = last->second;
    group.counts.Add(job);
    group.latest_submit_time_us = std::max(group.latest_submit_time_us, job.submit_time_us);
    all.Add(job);
  }));

  for (const auto& entry : groups) {
    const int64_t number = request.sort_by() == v1::GROUP_ORDER_NAME ? 0
                           : request.sort_by() == v1::GROUP_ORDER_LATEST
                               ? entry.second.latest_submit_time_us
                               : entry.second.counts.Sum();
    pager.Offer({number, entry.first, JobId()}, &entry);
  }
  v1::GroupJobsResponse response;
  response.set_total_groups(std::ssize(groups));
  *response.mutable_counts() = all.ToMessage();
  for (const auto* entry : std::move(pager).Take()) {
    v1::JobGroup& out = *response.add_groups();
    out.set_name(entry->first);
    *out.mutable_counts() = entry->second.counts.ToMessage();
    out.set_latest_submit_time_us(entry->second.latest_submit_time_us);
  }
  return response;
}

}  // namespace berth
