#include "base/os/state_folder.h"

#include <unistd.h>

#include "base/os/system.h"

namespace berth {
namespace {

Path DefaultPath() {
  if (const auto chosen = GetEnv("BERTH_STATE")) return *chosen;
  if (geteuid() == 0) return "/var/lib/berth";
  // Each host has its own folder, because machines often share a home folder.
  return Path(GetEnv("XDG_STATE_HOME").value_or(HomeFolder() + "/.local/state")) / "berth" /
         HostName();
}

}  // namespace

StateFolder StateFolder::Choose(const std::string& path) {
  std::error_code ignored;
  const Path absolute =
      std::filesystem::absolute(path.empty() ? DefaultPath() : Path(path), ignored);
  return StateFolder(absolute.has_filename() ? absolute : absolute.parent_path());
}

}  // namespace berth
