#include "cli/admin/agent_processes.h"

#include <fcntl.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <csignal>

#include "base/strings.h"
#include "cli/output/terminal.h"

namespace berth::cli {
namespace {

// An agent holds a POSIX lock on this file. The kernel says which process holds such a lock, so the
// process id cannot be stale, as that in a file could.
Path AgentMarkIn(const Path& agent_folder) { return agent_folder / "process.lock"; }

struct AgentProcess {
  std::string name;  // EXECUTOR/NAME.
  Path folder;
  pid_t pid = 0;  // 0 for a process of another PID namespace.
};

std::optional<pid_t> FindAgentPid(const Path& agent_folder) {
  const Result<Fd> file = OpenFile(AgentMarkIn(agent_folder), O_RDONLY);
  flock lock{.l_type = F_RDLCK};
  if (!file.ok() || fcntl(file->get(), F_GETLK, &lock) != 0 || lock.l_type == F_UNLCK)
    return std::nullopt;
  return std::max<pid_t>(lock.l_pid, 0);
}

std::vector<AgentProcess> FindAgentProcesses(const StateFolder& state) {
  std::vector<AgentProcess> agents;
  for (const Path& executor : ListFolder(state.agents())) {
    for (const Path& folder : ListFolder(executor)) {
      if (const std::optional<pid_t> pid = FindAgentPid(folder))
        agents.push_back({(executor.filename() / folder.filename()).string(), folder, *pid});
    }
  }
  std::ranges::sort(agents, {}, &AgentProcess::name);
  return agents;
}

std::string NoAgentIn(const StateFolder& state) {
  return fmt::format("no agent is running in {}; the agent inside a server stops with 'berth stop'",
                     state.path().string());
}

Result<AgentProcess> ChooseAgentProcess(const StateFolder& state, const std::string& name) {
  std::vector<AgentProcess> agents = FindAgentProcesses(state);
  if (agents.empty()) return Error(Code::kNotFound, "{}", NoAgentIn(state));
  std::vector<std::string> running;
  std::ranges::transform(agents, std::back_inserter(running), &AgentProcess::name);
  std::erase_if(agents, [&](const AgentProcess& agent) {
    return !name.empty() && agent.name != name && agent.folder.filename() != name;
  });
  if (agents.size() == 1) return agents.front();
  if (agents.empty()) {
    return Error(Code::kNotFound, "no agent {} is running; the agents here are {}", Quoted(name),
                 fmt::join(running, ", "));
  }
  return Invalid("several agents are running; name one of {}", fmt::join(running, ", "));
}

}  // namespace

Result<Fd> MarkAgentProcess(const Path& agent_folder) {
  const Path mark = AgentMarkIn(agent_folder);
  ASSIGN_OR_RETURN(Fd file, OpenFile(mark, O_RDWR | O_CREAT));
  flock lock{.l_type = F_WRLCK};
  if (fcntl(file.get(), F_SETLK, &lock) != 0) return SystemError("cannot lock " + mark.string());
  return file;
}

void PrintAgentProcesses(const StateFolder& state) {
  const std::vector<AgentProcess> agents = FindAgentProcesses(state);
  if (agents.empty()) return PrintNote(NoAgentIn(state));
  Table table({"AGENT", "PID", "FOLDER"});
  for (const AgentProcess& agent : agents) {
    table.Add({agent.name, agent.pid != 0 ? std::to_string(agent.pid) : std::string("-"),
               agent.folder.string()});
  }
  table.Print();
}

Status StopAgentProcess(const StateFolder& state, const std::string& name) {
  ASSIGN_OR_RETURN(const AgentProcess agent, ChooseAgentProcess(state, name));
  if (agent.pid == 0) {
    return Error(Code::kFailedPrecondition,
                 "the agent {} runs in another PID namespace, such as a container's; stop it there",
                 agent.name);
  }
  if (kill(agent.pid, SIGTERM) != 0 && errno != ESRCH)
    return SystemError("cannot stop the agent " + agent.name);
  RETURN_IF_ERROR(AwaitUnlocked(AgentMarkIn(agent.folder)));
  PrintNote(fmt::format(
      "the agent {} has stopped; any jobs of its nodes are lost unless it returns within the "
      "server's --node-grace",
      agent.name));
  return Ok();
}

}  // namespace berth::cli
