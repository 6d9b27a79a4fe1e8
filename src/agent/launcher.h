#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "berth/agent/keeper.pb.h"
#include "model/agent_protocol.h"

namespace berth {

// What runs jobs for an agent: a host, a Kubernetes cluster, or simulated nodes. Thread-safe.
// Destroying it ends no run.
class Launcher {
 public:
  struct Inventory {
    std::string journal_id;  // See agent.Hello.
    std::vector<v1::NodeSpec> nodes;
    std::vector<RunId> runs;
  };

  // Called from any thread, even from within a call to the launcher.
  class Listener {
   public:
    virtual ~Listener() = default;
    // It takes orders from now on. The latest report of each run follows.
    virtual void OnReady(Inventory inventory) = 0;
    // Until the next OnReady orders are dropped, as the last ones may have been.
    virtual void OnBroken(const Status& cause) = 0;
    // Only from the launcher of a whole executor, while it is ready.
    virtual void OnNodes(std::vector<agent::NodeChange> changes) = 0;
    // Why its nodes can start no run for now; empty once they can again.
    virtual void OnUnavailable(const std::string& reason) = 0;
    virtual void OnProbed(const agent::ProbeResult& result) = 0;
    virtual void OnReports(std::vector<agent::Report> reports) = 0;
    virtual void OnMeasured(agent::Measurements measurements) = 0;
    virtual void OnOutput(RunId run) = 0;
    virtual void OnAnswer(agent::OutputChunk answer) = 0;
  };

  virtual ~Launcher() = default;

  // Call it once. `listener` must outlive the launcher.
  virtual void Start(Listener& listener) = 0;

  // See agent.Hello. Such a launcher shares its nodes with others, and is not ready before Join
  // has told it whose runs are its own. That never blocks, and may be repeated.
  virtual std::string whole_executor() const { return ""; }
  virtual void Join(const std::string& /*cluster_id*/) {}

  // Never blocks. A launch of a run that it holds does nothing; every other launch is answered, in
  // the end, by a report with an end. It holds a run until that is acknowledged.
  virtual void Execute(agent::Orders orders) = 0;

  // Whether it pauses its runs when their lease ends. Only then does it get leases and probes.
  virtual bool PausesRuns() const { return false; }
  // Never blocks.
  virtual void Renew(const agent::KeeperLease& /*lease*/) {}

  // What there is now; `wait` is not looked at. May block on a disk.
  virtual agent::OutputChunk ReadOutput(const agent::ReadOutput& request) = 0;
  // Asks for one OnOutput, when the run has written more than `bytes_seen` or is over.
  virtual void AwaitOutput(RunId run, int64_t bytes_seen) = 0;
  // Asks for one OnAnswer. False if its runs cannot be talked to. Never blocks.
  virtual bool Talk(const agent::Talk& /*talk*/) { return false; }
};

}  // namespace berth
