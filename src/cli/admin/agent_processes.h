// Finds and stops the `berth agent` processes of a state folder.
#pragma once

#include <string>

#include "base/os/state_folder.h"

namespace berth::cli {

// Where a detached agent writes its output.
inline Path AgentLogIn(const Path& agent_folder) { return agent_folder / "agent.log"; }

// Lets the two functions below find this process, until the descriptor is closed. The caller must
// have claimed the folder. The agent inside a server is not marked, so they never stop a server.
Result<Fd> MarkAgentProcess(const Path& agent_folder);

// Prints the agents that run.
void PrintAgentProcesses(const StateFolder& state);

// Stops the agent NAME or EXECUTOR/NAME, and waits until it has gone. With an empty `name`, only
// one agent may be running.
Status StopAgentProcess(const StateFolder& state, const std::string& name);

}  // namespace berth::cli
