#pragma once

#include "base/programs.h"
#include "hadoop/site.h"

namespace berth::hadoop {

// Hadoop's jars on this machine, below share/hadoop. Its scripts are not used.
class Installation {
 public:
  static Result<Installation> At(const Path& home);

  // "3.4.2".
  const std::string& version() const { return version_; }

  // Runs a main class that takes Hadoop's generic options, with the site files of HADOOP_CONF_DIR
  // or of etc/hadoop, and with `properties` over those. `main_class` is below org.apache.hadoop.
  Program Run(std::string_view main_class, const Properties& properties,
              const std::vector<std::string>& arguments) const;

 private:
  Installation(Path home, std::string version)
      : home_(std::move(home)), version_(std::move(version)) {}

  Path home_;
  std::string version_;
};

}  // namespace berth::hadoop
