// Hadoop's clients rebuild the Java class that an error names, and act on it.
#pragma once

#include "base/status.h"

namespace berth::hadoop {

inline constexpr const char* kAccessDenied = "org.apache.hadoop.security.AccessControlException";
inline constexpr const char* kRetriable = "org.apache.hadoop.ipc.RetriableException";

// `cause`, with the class that it is thrown as. Success stays success.
Status As(const char* java_class, Status cause);
// Empty if it has none.
std::string JavaClassOf(const Status& cause);

}  // namespace berth::hadoop
