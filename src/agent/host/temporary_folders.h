// The TMPDIR of each run. Those of one keeper are in a folder with a name that nobody can guess,
// which it holds locked.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/host/accounts.h"
#include "base/files.h"

namespace berth {

class TemporaryFolders {
 public:
  struct Folder {
    Path path;
    std::string name;  // The end of that, below the keeper's folder.
    Fd fd;
    SteadyTime made_at;
  };

  // `agent_folder` tells its folders from those of other agents.
  explicit TemporaryFolders(const Path& agent_folder);
  TemporaryFolders(const TemporaryFolders&) = delete;
  TemporaryFolders& operator=(const TemporaryFolders&) = delete;
  // Removes all that is left, for which it waits some seconds at most.
  ~TemporaryFolders();

  // For the folders made from now on.
  void SetPlace(const Path& place);
  const Path& place() const { return place_; }

  // Only the account can enter it.
  Result<Folder> Make(const Account& account);
  // False if it is not empty. Making and removing a folder takes a tenth of a short job's time, so
  // it may live on under a new name, for the account's next run.
  bool Remove(Folder& folder, const Account& account);

  // A helper's work: empties the folder, as the account and without leaving its file system.
  static void Empty(const Path& folder, const Account& account);
  // Removes what the agent's former keepers have left in `place`. It may take long.
  static void Sweep(const Path& agent_folder, const Path& place);

 private:
  Status MakeParent();
  std::optional<Folder> TakeSpare(const Account& account);
  // Leaves errno set if it fails.
  Fd MakeOwned(const std::string& name, const Account& account) const;
  // To a name that no run has had.
  bool Rename(Folder& folder, const Account& account);

  std::string prefix_;
  Path place_;
  Path parent_;
  Fd lock_;  // Of `parent_`. It also keeps systemd-tmpfiles away.
  std::vector<Fd> former_locks_;
  uint64_t last_name_ = 0;
  std::map<uid_t, std::vector<Folder>> spares_;  // Empty folders in `parent_`.
  size_t spare_count_ = 0;
};

}  // namespace berth
