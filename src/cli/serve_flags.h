#pragma once

#include <map>
#include <set>

#include "api/mesos/settings.h"
#include "api/yarn/settings.h"
#include "cli/node_flags.h"
#include "server/premises.h"

namespace berth::cli {

// All that `serve` is told, by flags and by its config file.
class ServeFlags {
 public:
  // The names of files are taken from `base`.
  explicit ServeFlags(Path base) : base_(std::move(base)) {}

  Options options();

  // Reads the files and checks the whole. The flags must have been applied.
  Status Complete(const Flags& flags);

  // Reads the files again, and puts in force what can change while a server runs.
  Result<v1::ReloadResponse> Reload(const Flags& flags, Premises& premises);

  std::string state;
  std::string config;
  bool check = false;
  bool detach = false;
  bool no_agent = false;
  bool no_sign_in = false;
  ServerSettings server;
  mesos::Settings mesos;
  yarn::Settings yarn;
  NodeFlags node;

 private:
  // These two can be reloaded.
  Options SchedulingOptions();
  Options AccessOptions();
  Options GeneralOptions();
  Options SecurityOptions();
  Options ExportOptions();
  Option::Setter File(std::string& target);
  Status CheckCombination(const Flags& flags);
  Status LoadCategories();

  Path base_;
  std::string categories_;
  std::map<std::string, std::set<std::string>> written_;  // By flag, the values in force.
};

// For --database, and BERTH_DATABASE.
Result<Location> ParseDatabase(std::string_view url);
Status FindDatabase(std::optional<Location>& database);

}  // namespace berth::cli
