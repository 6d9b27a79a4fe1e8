// Default options for builds with a sanitizer. They are compiled in because the keeper starts with
// an empty environment, and would not see ASAN_OPTIONS.

#ifdef BERTH_THREAD_SANITIZER
#include <dlfcn.h>
#include <grpc/grpc.h>
#include <sanitizer/tsan_interface.h>
#endif

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {

// Debian's protobuf is not instrumented, so containers that it shares with our code cause false
// overflow reports. The check of the link order is off because a test preloads testing_clock.
const char* __asan_default_options() {
  return "detect_container_overflow=0:verify_asan_link_order=0";
}

const char* __ubsan_default_options() { return "print_stacktrace=1"; }

// Protobuf's maps lock a mutex in suppressed library code and unlock it in ours, which looks like
// an unlock without a lock.
const char* __tsan_default_options() { return "report_mutex_bugs=0"; }

// Debian's builds of these libraries are not instrumented, so ThreadSanitizer cannot see their
// locks.
const char* __tsan_default_suppressions() {
  return "called_from_lib:libgrpc.so\n"
         "called_from_lib:libgrpc++.so\n"
         "called_from_lib:libgpr.so\n"
         "called_from_lib:libupb.so\n"
         "called_from_lib:libprotobuf.so\n"
         "called_from_lib:libssl.so\n"
         "called_from_lib:libcrypto.so\n"
         // These libraries also call our instrumented copies of standard templates.
         "race:libgrpc.so\n"
         "race:libabsl_\n"
         // A Status's reference count is decremented in uninstrumented code.
         "race:Status::Unref\n"
         // gRPC closes accepted sockets unseen, so reusing a descriptor looks like a race.
         "race:accept4$\n";
}

#ifdef BERTH_THREAD_SANITIZER
// Whatever a thread did before it started a gRPC operation happens before the completion queue
// returns that operation. These wrappers of gRPC's functions tell ThreadSanitizer so.
#define BERTH_NEXT(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

grpc_call_error grpc_call_start_batch(grpc_call* call, const grpc_op* ops, size_t count, void* tag,
                                      void* reserved) {
  static const auto next = BERTH_NEXT(grpc_call_start_batch);
  __tsan_release(tag);
  return next(call, ops, count, tag, reserved);
}

grpc_call_error grpc_server_request_call(grpc_server* server, grpc_call** call,
                                         grpc_call_details* details, grpc_metadata_array* metadata,
                                         grpc_completion_queue* bound,
                                         grpc_completion_queue* notified, void* tag) {
  static const auto next = BERTH_NEXT(grpc_server_request_call);
  __tsan_release(tag);
  return next(server, call, details, metadata, bound, notified, tag);
}

grpc_event grpc_completion_queue_next(grpc_completion_queue* queue, gpr_timespec deadline,
                                      void* reserved) {
  static const auto next = BERTH_NEXT(grpc_completion_queue_next);
  const grpc_event event = next(queue, deadline, reserved);
  if (event.type == GRPC_OP_COMPLETE) __tsan_acquire(event.tag);
  return event;
}
#endif
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
