// The images that a host has pulled, unpacked in its agent's folder. Many processes share them.
#pragma once

#include "base/files.h"
#include "base/time.h"
#include "berth/v1/types.pb.h"
#include "compat/oci.pb.h"

namespace berth {

// The environment and the descriptor are as for RunProgram.
struct ImageTools {
  Path folder;
  std::vector<std::string> environment;
  int abandon_on = -1;
};

// It stays on the disk for as long as this exists.
struct Image {
  Path root;
  oci::Image::Config config;
  oci::Runtime::User user;  // That of the config, by number.
  Fd hold;
};

Result<Image> ProvideImage(const ImageTools& tools, const std::string& name, v1::Pull pull);

// A new, empty folder for the caller, which is safe from SweepImages while the descriptor is open.
Result<std::pair<Path, Fd>> MakeWorkFolder(const Path& folder);

// Deletes the images that no run has used for 7 days, and work folders that were left behind.
void SweepImages(const Path& folder, Time now);

// What a line from the log of skopeo or runc says, without its time and level.
std::string GistOfLogLine(std::string_view line);

}  // namespace berth
