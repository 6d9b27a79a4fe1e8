// What this process can ask of its machine. Not for src/model, src/scheduler or src/core.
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

// Without the domain.
std::string HostName();

// This process's account, or its number if it has no name.
std::string UserName();

// HOME, or else the home of this process's account.
std::string HomeFolder();

// An empty value counts as not set.
std::optional<std::string> GetEnv(const char* name);

// Fit for secrets.
std::string RandomHex(size_t bytes);

// Shown by top and debuggers; at most 15 characters.
void NameThisThread(const char* name);

// From now on this thread gets about a tenth of the CPU that another gets.
void GiveWayToOtherThreads();
// From now on this thread, when it wakes, takes the CPU from a job that is running, and gets no
// greater share for it. What it starts does not inherit that. Linux has it from 6.12.
void WakePromptly();
// Lets the process, and those that it starts, open 65,536 files if the hard limit allows.
void RaiseFileLimit();

}  // namespace berth
