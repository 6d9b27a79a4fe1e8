// The clocks, the environment, and settings of this process and its threads. The model, the
// scheduler and the core must not use these, because they have to be deterministic.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "base/time.h"

namespace berth {

std::string_view Version();

Time WallNow();
SteadyTime SteadyNow();

// The host's name without its domain.
std::string HostName();

// The name of this process's account, or its uid if it has no name.
std::string UserName();

// HOME, or else the home of this process's account.
std::string HomeFolder();

// An empty value counts as not set.
std::optional<std::string> GetEnv(const char* name);

// So many cryptographically secure random bytes, in hexadecimal. `bytes` is at most 256.
std::string RandomHex(size_t bytes);

// Sets the name that top and debuggers show. It may have at most 15 characters.
void NameThisThread(const char* name);

// Raises this thread's nice value by 10, so that under contention it gets about a tenth of the CPU
// time that another thread gets.
void LowerThreadPriority();
// Asks the kernel for the shortest time slice. When this thread wakes, it then preempts a running
// job, without getting a greater share of the CPU. Children do not inherit the setting. It has no
// effect before Linux 6.12.
void RequestShortTimeSlice();
// Raises the limit on open files to 65,536, or as far as the hard limit allows. Children inherit
// it.
void RaiseFileLimit();

}  // namespace berth
