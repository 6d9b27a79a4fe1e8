// Defaults for builds with a sanitizer. They are compiled in because a keeper has no environment.

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {

// Debian's protobuf has no sanitizer, so the containers that it shares with us look overrun.
const char* __asan_default_options() { return "detect_container_overflow=0"; }

const char* __ubsan_default_options() { return "print_stacktrace=1"; }

// Nor have these, so the locks within them cannot be seen.
const char* __tsan_default_suppressions() {
  return "called_from_lib:libgrpc.so\n"
         "called_from_lib:libgrpc++.so\n"
         "called_from_lib:libgpr.so\n"
         "called_from_lib:libupb.so\n"
         "called_from_lib:libprotobuf.so\n";
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
