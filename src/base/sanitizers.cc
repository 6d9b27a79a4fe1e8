// Defaults for builds with a sanitizer. They are compiled in because a keeper has no environment.

#ifdef BERTH_THREAD_SANITIZER
#include <dlfcn.h>
#include <grpc/grpc.h>
#include <sanitizer/tsan_interface.h>
#endif

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {

// Debian's protobuf has no sanitizer, so the containers that it shares with us look overrun.
// And a test preloads a clock.
const char* __asan_default_options() {
  return "detect_container_overflow=0:verify_asan_link_order=0";
}

const char* __ubsan_default_options() { return "print_stacktrace=1"; }

// protobuf's maps lock where that is passed over, and unlock where it is not.
const char* __tsan_default_options() { return "report_mutex_bugs=0"; }

// Debian's builds of these have no sanitizer, so the locks within them cannot be seen.
const char* __tsan_default_suppressions() {
  return "called_from_lib:libgrpc.so\n"
         "called_from_lib:libgrpc++.so\n"
         "called_from_lib:libgpr.so\n"
         "called_from_lib:libupb.so\n"
         "called_from_lib:libprotobuf.so\n"
         "called_from_lib:libssl.so\n"
         "called_from_lib:libcrypto.so\n"
         // These also call our copies of the standard library's templates.
         "race:libgrpc.so\n"
         "race:libabsl_\n"
         // The counts of a Status go down in there.
         "race:Status::Unref\n"
         // gRPC closes these sockets unseen, so the next use of a number looks like a race.
         "race:accept4$\n";
}

#ifdef BERTH_THREAD_SANITIZER
// What a thread did before it started an operation happens before the queue returns that operation.
// These stand in for gRPC's functions, to say so.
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
