// YARN's ids, sizes and exceptions.
#pragma once

#include "base/limits.h"
#include "base/time.h"
#include "compat/hadoop/yarn_calls.pb.h"
#include "hadoop/exceptions.h"
#include "model/resources.h"

namespace berth::yarn {

namespace wire = ::hadoop::yarn;
using hadoop::As;

// That of the executor, of the launcher, and of the records.
inline constexpr const char* kYarn = "yarn";
// Whose protocols berth speaks.
inline constexpr const char* kHadoopVersion = "3.4.2";
inline constexpr const char* kRack = "/default-rack";
inline constexpr int kGuaranteed = 1;  // The one execution type.
inline constexpr int kLifetime = 1;    // The one type of time-out.

// Exit statuses that are not a process's.
inline constexpr int kAborted = -100;
inline constexpr int kDisksFailed = -101;
inline constexpr int kPreempted = -102;
inline constexpr int kOverVirtualMemory = -103;
inline constexpr int kOverMemory = -104;
inline constexpr int kKilledByMaster = -105;
inline constexpr int kKilledByManager = -106;
inline constexpr int kKilledAfterApplication = -107;
inline constexpr int kNeverStarted = -1000;

// What an error is thrown as if it has no other class.
inline constexpr const char* kYarnException = "org.apache.hadoop.yarn.exceptions.YarnException";
inline constexpr const char* kNoApplication =
    "org.apache.hadoop.yarn.exceptions.ApplicationNotFoundException";
inline constexpr const char* kNoAttempt =
    "org.apache.hadoop.yarn.exceptions.ApplicationAttemptNotFoundException";
inline constexpr const char* kNoContainer =
    "org.apache.hadoop.yarn.exceptions.ContainerNotFoundException";
inline constexpr const char* kNotRegistered =
    "org.apache.hadoop.yarn.exceptions.ApplicationMasterNotRegisteredException";
inline constexpr const char* kBadMasterCall =
    "org.apache.hadoop.yarn.exceptions.InvalidApplicationMasterRequestException";
inline constexpr const char* kBadAsk =
    "org.apache.hadoop.yarn.exceptions.InvalidResourceRequestException";
inline constexpr const char* kBadLabels =
    "org.apache.hadoop.yarn.exceptions.InvalidLabelResourceRequestException";
inline constexpr const char* kBadRelease =
    "org.apache.hadoop.yarn.exceptions.InvalidContainerReleaseException";

// "application_1700000000000_0007", "appattempt_…_0007_000001", "container_e02_…_0007_01_000003".
std::string Format(const wire::ApplicationId& id);
std::string Format(const wire::AttemptId& id);
std::string Format(const wire::ContainerId& id);
std::string Format(const wire::NodeId& id);
Result<wire::ApplicationId> ParseApplicationId(std::string_view text);
Result<wire::AttemptId> ParseAttemptId(std::string_view text);
Result<wire::ContainerId> ParseContainerId(std::string_view text);
inline constexpr int kEpochShift = 40;

// A size that has been checked. Back, both amounts are rounded down, and not below 0.
Resources ToResources(const wire::Resource& size);
wire::Resource ToSize(const Resources& resources);

// The one after it. They start again from 0.
inline int32_t NextResponseId(int32_t id) { return id == INT32_MAX ? 0 : id + 1; }
inline int64_t EpochMillis(Time time) { return Millis(time.time_since_epoch()); }

inline constexpr size_t kDiagnosticsBytes = 16 * kKiB;

// The enum's name without the prefix that keeps it apart from others.
template <class Enum>
std::string NameOf(Enum value) {
  const std::string& name =
      google::protobuf::GetEnumDescriptor<Enum>()->FindValueByNumber(value)->name();
  return std::is_same_v<Enum, wire::ApplicationState> ? name : name.substr(name.find('_') + 1);
}

}  // namespace berth::yarn
