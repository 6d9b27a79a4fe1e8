// Probes that tell a fault of a node from a fault of a job, after a run has failed to start.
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

// When a run's directory, program, output file or account is missing, this holds the report back
// and asks the run's node and some others whether they have that thing. A probe starts no job and
// needs no free resources. If another node has the thing, the job moves. Otherwise it fails at
// once.
//
// Its state is soft, because an agent repeats a report until it is acknowledged.
class StartProbes {
 public:
  struct Verdict {
    ConnectionId connection = 0;
    agent::Report report;
    // The names of the nodes that lack what the job needs. Empty if the fault is the job's.
    std::vector<std::string> lacking;
  };

  // Both arguments must outlive it.
  StartProbes(Recorder& recorder, const Presence& presence)
      : recorder_(recorder), presence_(presence) {}

  // Holds back the report that ends the job's live run, until TakeVerdicts returns it. Returns
  // false, and holds nothing, if there is no other node to ask. Jobs that name the same things
  // share an inquiry.
  bool Defer(ConnectionId connection, const Job& job, const agent::Report& report);
  void OnResult(ConnectionId connection, const agent::ProbeResult& result, SteadyTime now);

  // Returns the reports whose inquiries have ended, and sends the probes of inquiries that can
  // begin.
  std::vector<Verdict> TakeVerdicts(SteadyTime now);
  std::optional<SteadyTime> NextDeadline() const;

 private:
  // What an inquiry is about: the template, which has the owner, the directory and the environment,
  // and the program.
  using Subject = std::pair<const Template*, std::string>;

  struct Inquiry {
    Job job;  // The first job that failed.
    absl::btree_map<RunId, Verdict> held;
    // The connections that have yet to answer, each with the name of its node.
    absl::btree_map<ConnectionId, std::string> awaited;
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
  // The start value keeps ids apart from those of an earlier core, whose answers may still arrive.
  uint64_t last_id_ = Micros(recorder_.time()) + (recorder_.state().sequence << 32);
  absl::flat_hash_map<uint64_t, Inquiry> inquiries_;
  absl::flat_hash_map<Subject, uint64_t> ids_;
  std::deque<uint64_t> waiting_;
  absl::btree_set<uint64_t> active_;
};

}  // namespace berth
