#include "hadoop/exceptions.h"

namespace berth::hadoop {
namespace {

constexpr const char* kJavaClassPayload = "berth/java-class";

}  // namespace

Status ThrownAs(const char* java_class, Status cause) {
  cause.SetPayload(kJavaClassPayload, absl::Cord(java_class));
  return cause;
}

std::string JavaClassOf(const Status& cause) {
  return std::string(cause.GetPayload(kJavaClassPayload).value_or(absl::Cord()));
}

}  // namespace berth::hadoop
