// The keeper's journal: the file from which a new keeper learns what its predecessor was running.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/os/files.h"
#include "berth/agent/keeper.pb.h"
#include "model/agent_protocol.h"

namespace berth {

// The runs that a keeper has, in memory and in an append-only file that is compacted now and then.
// The file is never synced, because runs do not survive a reboot either. If the file may be missing
// a run, after a reboot or a failed write, the next keeper gets a new id(). See
// agent.Hello.journal_id. Not thread-safe.
class Journal {
 public:
  // Reads what a predecessor left. `boot_id` is the kernel's.
  Journal(Path file, std::string boot_id);
  // Loads the journal in an agent's folder. Processes other than the keeper may do so too, but must
  // never call Flush.
  static Journal Of(const Path& folder);

  const std::string& id() const { return id_; }
  const std::map<RunId, agent::JournalEntry>& runs() const { return runs_; }
  // The root cgroups of the runs. Before SetCgroups they are the predecessor's, or none after a
  // reboot.
  const std::vector<std::string>& cgroups() const { return cgroups_; }

  // Changes take effect at once, and reach the file with the next Flush.
  void SetCgroups(std::vector<std::string> cgroups);
  void Add(RunId run, const std::string& ulid);
  void AddProcess(RunId run, const agent::StartedProcess& process);
  void Update(const agent::Report& report);
  void Forget(RunId run);

  // Returns false if the file could not be written. The file is then deleted, and the next call
  // tries to write it afresh.
  bool Flush();

 private:
  void Record(const agent::JournalEntry& entry);
  void Apply(const agent::JournalEntry& entry);
  bool Rewrite();

  Path file_;
  std::string boot_id_;
  std::string id_;
  std::vector<std::string> cgroups_;
  std::map<RunId, agent::JournalEntry> runs_;

  Fd fd_;  // If closed, the next Flush rewrites the whole file.
  std::string unwritten_;
  size_t appendable_bytes_ = 0;  // The bytes that may be appended before the file is compacted.
};

}  // namespace berth
