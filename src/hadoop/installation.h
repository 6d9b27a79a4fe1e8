// Running the programs of a Hadoop installation on this machine.
#pragma once

#include "base/os/programs.h"
#include "hadoop/site.h"

namespace berth::hadoop {

// A Hadoop home. Java is started directly with the jars below share/hadoop, and Hadoop's shell
// scripts are not used.
class Installation {
 public:
  static Result<Installation> At(const Path& home);

  // "3.4.2".
  const std::string& version() const { return version_; }

  // Returns the command that runs `main_class`, which is relative to org.apache.hadoop and must
  // accept Hadoop's generic options. It reads the site files in HADOOP_CONF_DIR or etc/hadoop, and
  // `properties` override those.
  Program Run(std::string_view main_class, const Properties& properties,
              const std::vector<std::string>& arguments) const;

 private:
  Installation(Path home, std::string version)
      : home_(std::move(home)), version_(std::move(version)) {}

  Path home_;
  std::string version_;
};

}  // namespace berth::hadoop
