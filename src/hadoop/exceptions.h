// Attaches a Java exception class to a Status. Hadoop's clients rethrow an error as the class that
// it names, and decide by that class whether to retry.
#pragma once

#include "base/status.h"

namespace berth::hadoop {

inline constexpr const char* kAccessDenied = "org.apache.hadoop.security.AccessControlException";
inline constexpr const char* kRetriable = "org.apache.hadoop.ipc.RetriableException";

// Returns `cause` marked with the class that the client is to throw. An OK status is unchanged.
Status ThrownAs(const char* java_class, Status cause);
// The class that ThrownAs attached, or empty.
std::string JavaClassOf(const Status& cause);

}  // namespace berth::hadoop
