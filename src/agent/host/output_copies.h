// The files of JobSpec.stdout_path and stderr_path. A helper opens and writes them, as the job's
// account and in its cgroup, so that they count against the owner's quota and only the job waits
// for them.
#pragma once

#include <memory>
#include <optional>

#include "agent/host/accounts.h"
#include "agent/host/helpers.h"
#include "agent/host/terminal.h"
#include "agent/output_files.h"
#include "berth/agent/agent.pb.h"

namespace berth {

// By Stream. Each is empty if the job names none.
Result<std::array<Path, 2>> OutputPathsOf(const agent::Launch& launch, const Account& account);

// The keeper's end. Nothing here blocks.
class OutputCopies {
 public:
  static bool AreWanted(const v1::JobSpec& spec) {
    return !spec.stdout_path().empty() || !spec.stderr_path().empty();
  }
  // Room in its pipes wakes the set `epoll`, with a null `data.ptr`.
  static Result<std::unique_ptr<OutputCopies>> Open(const agent::Launch& launch,
                                                    const Account& account,
                                                    std::vector<int> entrances, Helpers& helpers,
                                                    int epoll);

  // It succeeds once the files are open. Later it fails if a write does, or else is complete.
  Helper& helper() { return *helper_; }

  // Keeps what the helper cannot take yet.
  void Write(Stream stream, std::string_view data);
  // False while some of that is left.
  bool Flush();
  // Has the helper exit once it has written all. Call it until it has.
  void Close();

 private:
  struct Pipe {
    std::optional<WatchedFd> fd;
    std::string unsent;
  };

  std::unique_ptr<Helper> helper_;
  std::array<Pipe, 2> pipes_;
  bool stderr_follows_ = false;
};

}  // namespace berth
