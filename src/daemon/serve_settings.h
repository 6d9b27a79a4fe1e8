// The settings of `berth serve`: their flags, their validation, and reloading them.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "api/mesos/settings.h"
#include "api/yarn/settings.h"
#include "server/server_context.h"
#include "text/options.h"

namespace berth {

// Everything that `serve` is told by flags and by its config file, except the description of its
// own node. To fill it in, apply options(), and then call CheckCombination and Complete.
// Not thread-safe.
class ServeSettings {
 public:
  // Relative file names are resolved against `base`, also in a later reload.
  explicit ServeSettings(Path base);

  // The server's options, followed by `node_options`. They refer to this object, and record their
  // values in it so that a reload can tell what has changed.
  Options options(const Options& node_options);

  // Refuses flags that contradict each other, or that need another flag.
  Status CheckCombination(const Flags& flags);
  // Reads and validates the files that the settings name, and fills in the derived settings.
  // `warn` is told of whatever is ignored.
  Status Complete(const std::function<void(std::string_view)>& warn);

  // Puts the scheduling and access settings of `fresh` in force, and reports which other changes
  // need a restart. `fresh` must be complete, and `all` is the result of options(). The public
  // members of this object keep their values.
  Result<v1::ReloadResponse> Reload(ServeSettings& fresh, const Options& all,
                                    ServerContext& context);

  const Path& base() const { return base_; }

  std::string state;
  std::string config;
  bool check = false;
  bool detach = false;
  bool no_agent = false;
  bool no_sign_in = false;
  ServerSettings server;
  mesos::Settings mesos;
  yarn::Settings yarn;

 private:
  // A reload applies these two groups.
  Options SchedulingOptions();
  Options AccessOptions();

  Options GeneralOptions();
  Options SecurityOptions();
  Options ExportOptions();
  Option::Setter StoreFile(std::string& target);
  Status LoadCategories(const std::function<void(std::string_view)>& warn);

  Path base_;
  std::string categories_file_;
  // The values in force, by flag, as they were written. For --error-categories, the file's text.
  std::map<std::string, std::set<std::string>> written_;
};

// Parses the value of --database.
Result<Location> ParseDatabase(std::string_view url);
// Sets `database` from BERTH_DATABASE, unless it is set already.
Status FindDatabase(std::optional<Location>& database);

}  // namespace berth
