#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/files.h"
#include "berth/agent/keeper.pb.h"
#include "model/agent_protocol.h"

namespace berth {

// The runs that a keeper holds, and the file from which its successor learns of them. The file is
// not synced: it need not outlive the machine, because runs do not either. Where it may have missed
// a run, after a reboot or a failed write, the successor has another id.
class Journal {
 public:
  // Reads what a predecessor left. `boot_id` is the kernel's.
  Journal(Path file, std::string boot_id);
  // That of the keeper in an agent's folder. Others may read it too, if they never Flush.
  static Journal Of(const Path& folder);

  const std::string& id() const { return id_; }
  const std::map<RunId, agent::JournalEntry>& runs() const { return runs_; }
  // Until they are set, the predecessor's, if that was since the last boot.
  const std::vector<std::string>& cgroups() const { return cgroups_; }

  // Changes take effect at once, and reach the file with the next Flush.
  void SetCgroups(std::vector<std::string> cgroups);
  void Add(RunId run, const std::string& ulid);
  void AddProcess(RunId run, const agent::StartedProcess& process);
  void Update(const agent::Report& report);
  void Forget(RunId run);

  // False if the file could not be written. It is then gone, and the next call tries again.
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

  Fd fd_;  // Without one, the file must be written anew.
  std::string unwritten_;
  size_t room_ = 0;  // How much may be appended before then.
};

}  // namespace berth
