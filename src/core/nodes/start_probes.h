#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "core/recorder.h"

namespace berth {

// Finds out whose fault it is that a run's directory, program, output file or account is missing.
// It asks the node of the run and some others whether they have it, which starts nothing. So a job
// moves if another node has it, and otherwise fails once, without waiting for room anywhere.
//
// Its state is soft: an agent repeats its report until that is acknowledged.
class StartProbes {
 public:
  struct Verdict {
    ConnectionId connection = 0;
    agent::Report report;
    // The nodes that lack what the job names, by name. Empty if the fault is the job's.
    std::vector<std::string> lacking;
  };

  // Both must outlive it.
  StartProbes(Recorder& recorder, const Presence& presence)
      : recorder_(recorder), presence_(presence) {}

  // For the end of the job's live run. False if there is no other node to ask, and otherwise
  // TakeVerdicts will return the report. Jobs that name the same things share one inquiry.
  bool Defer(ConnectionId connection, const Job& job, const agent::Report& report);
  void Hear(ConnectionId connection, const agent::ProbeResult& result, SteadyTime now);

  // Also sends the probes that are due.
  std::vector<Verdict> TakeVerdicts(SteadyTime now);
  std::optional<SteadyTime> NextDeadline() const;

 private:
  // The template has the owner, the directory and the environment; the string is the program.
  using Subject = std::pair<const Template*, std::string>;

  struct Inquiry {
    Job job;  // The first that failed.
    absl::btree_map<RunId, Verdict> held;
    absl::btree_map<ConnectionId, std::string> awaited;  // With the name of each one's node.
    absl::btree_set<std::string> having;
    absl::btree_set<std::string> lacking;
    SteadyTime deadline;
  };

  static Subject SubjectOf(const Job& job);
  std::vector<const Node*> NodesToAsk(const Job& job) const;
  void Begin(uint64_t id, SteadyTime now);
  static void Conclude(Inquiry& inquiry, std::vector<Verdict>& verdicts);

  Recorder& recorder_;
  const Presence& presence_;
  // Differs from the ids of an earlier core, whose answers may still come.
  uint64_t last_id_ = Micros(recorder_.time()) + (recorder_.state().sequence << 32);
  absl::flat_hash_map<uint64_t, Inquiry> inquiries_;
  absl::flat_hash_map<Subject, uint64_t> ids_;
  std::deque<uint64_t> waiting_;
  absl::btree_set<uint64_t> under_way_;
};

}  // namespace berth
