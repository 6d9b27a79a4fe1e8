// The cache of container images that a host has pulled, unpacked in the agent's folder. The
// container helpers of all runs share it, and coordinate through file locks.
#pragma once

#include "base/os/files.h"
#include "base/time.h"
#include "berth/v1/types.pb.h"
#include "compat/oci.pb.h"

namespace berth {

// How to run skopeo and umoci. `folder` is the agent's. `environment` and `abandon_on` are as for
// RunProgram.
struct ImageTools {
  Path folder;
  std::vector<std::string> environment;
  int abandon_on = -1;
};

// An unpacked image. It is safe from SweepImages for as long as this object exists.
struct Image {
  Path root;
  oci::Image::Config config;
  oci::Runtime::User user;  // The config's user, resolved to numeric ids.
  Fd in_use;
};

// Returns the image from the cache, or pulls it, as `pull` directs. Blocks for the whole pull.
Result<Image> EnsureImage(const ImageTools& tools, const std::string& name, v1::Pull pull);

// Creates an empty work folder in the agent's `folder`. It is safe from SweepImages while the
// returned descriptor is open.
Result<std::pair<Path, Fd>> MakeWorkFolder(const Path& folder);

// Deletes the images that no run has used for 7 days, and work folders that were left behind.
void SweepImages(const Path& folder, Time now);

// Extracts the message from a log line of skopeo or runc, without its time and level.
std::string MessageOfLogLine(std::string_view line);

}  // namespace berth
