// YARN's constants and exception classes, and conversions of its ids and resources.
#pragma once

#include "base/limits.h"
#include "base/time.h"
#include "compat/hadoop/yarn_calls.pb.h"
#include "hadoop/exceptions.h"
#include "model/resources.h"

namespace berth::yarn {

namespace wire = ::hadoop::yarn;
using hadoop::ThrownAs;

// The name of the NodeManagers' executor, and the value of `launched_by` on their nodes and jobs.
inline constexpr const char* kYarn = "yarn";
// The Hadoop version whose protocols berth speaks.
inline constexpr const char* kHadoopVersion = "3.4.2";
inline constexpr const char* kRack = "/default-rack";
inline constexpr int kGuaranteed = 1;  // ExecutionType.GUARANTEED, the only one used.
inline constexpr int kLifetime = 1;    // ApplicationTimeoutType.LIFETIME.

// Hadoop's ContainerExitStatus: the exit statuses that do not come from the container's process.
inline constexpr int kAborted = -100;
inline constexpr int kDisksFailed = -101;
inline constexpr int kPreempted = -102;
inline constexpr int kKilledExceededVmem = -103;
inline constexpr int kKilledExceededPmem = -104;
inline constexpr int kKilledByAppMaster = -105;
inline constexpr int kKilledByResourceManager = -106;
inline constexpr int kKilledAfterAppCompletion = -107;
inline constexpr int kInvalidExitStatus = -1000;

// The Java exceptions that errors are sent as; see hadoop::ThrownAs. kYarnException is the default.
inline constexpr const char* kYarnException = "org.apache.hadoop.yarn.exceptions.YarnException";
inline constexpr const char* kApplicationNotFound =
    "org.apache.hadoop.yarn.exceptions.ApplicationNotFoundException";
inline constexpr const char* kAttemptNotFound =
    "org.apache.hadoop.yarn.exceptions.ApplicationAttemptNotFoundException";
inline constexpr const char* kContainerNotFound =
    "org.apache.hadoop.yarn.exceptions.ContainerNotFoundException";
inline constexpr const char* kMasterNotRegistered =
    "org.apache.hadoop.yarn.exceptions.ApplicationMasterNotRegisteredException";
inline constexpr const char* kInvalidMasterRequest =
    "org.apache.hadoop.yarn.exceptions.InvalidApplicationMasterRequestException";
inline constexpr const char* kInvalidResourceRequest =
    "org.apache.hadoop.yarn.exceptions.InvalidResourceRequestException";
inline constexpr const char* kInvalidLabelRequest =
    "org.apache.hadoop.yarn.exceptions.InvalidLabelResourceRequestException";
inline constexpr const char* kInvalidContainerRelease =
    "org.apache.hadoop.yarn.exceptions.InvalidContainerReleaseException";

// These write and parse ids as Hadoop does: "application_1700000000000_0007",
// "appattempt_1700000000000_0007_000001", "container_e02_1700000000000_0007_01_000003", and
// "host:port" for a node.
std::string Format(const wire::ApplicationId& id);
std::string Format(const wire::AttemptId& id);
std::string Format(const wire::ContainerId& id);
std::string Format(const wire::NodeId& id);
Result<wire::ApplicationId> ParseApplicationId(std::string_view text);
Result<wire::AttemptId> ParseAttemptId(std::string_view text);
Result<wire::ContainerId> ParseContainerId(std::string_view text);
// The bits of a container's number from this one up hold the ResourceManager's epoch.
inline constexpr int kEpochShift = 40;

// `size` must have been validated, or the conversion may overflow.
Resources ToResources(const wire::Resource& size);
// Rounds down to whole MiB and vcores. A negative amount becomes 0.
wire::Resource ToSize(const Resources& resources);

// Response ids wrap around to 0.
inline int32_t NextResponseId(int32_t id) { return id == INT32_MAX ? 0 : id + 1; }
inline int64_t EpochMillis(Time time) { return Millis(time.time_since_epoch()); }

// Diagnostics are shortened to this length.
inline constexpr size_t kDiagnosticsBytes = 16 * kKiB;

// Returns Hadoop's name for an enum value, without the prefix that the proto file adds to keep it
// unique: "RUNNING" for NODE_RUNNING. ApplicationState has no prefix.
template <class Enum>
std::string NameOf(Enum value) {
  const std::string& name =
      google::protobuf::GetEnumDescriptor<Enum>()->FindValueByNumber(value)->name();
  return std::is_same_v<Enum, wire::ApplicationState> ? name : name.substr(name.find('_') + 1);
}

}  // namespace berth::yarn
