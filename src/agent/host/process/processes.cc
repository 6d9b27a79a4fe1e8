#include "agent/host/process/processes.h"

#include <csignal>
#include <map>
#include <vector>

#include "base/os/files.h"
#include "base/strings.h"

namespace berth {
namespace {

std::map<pid_t, ProcessStatus> ReadLiving(const std::set<pid_t>& processes) {
  std::map<pid_t, ProcessStatus> living;
  for (const pid_t pid : processes) {
    if (const auto status = ReadProcessStatus(pid)) living[pid] = *status;
  }
  return living;
}

}  // namespace

std::optional<ProcessStatus> ReadProcessStatus(pid_t pid) {
  // PID (NAME) STATE PARENT ..., where the name may hold anything.
  const std::string stat = ReadFile(fmt::format("/proc/{}/stat", pid)).value_or("");
  const auto fields = Split(std::string_view(stat).substr(stat.rfind(')') + 1), ' ');
  constexpr size_t kThreads = 18;
  constexpr size_t kStart = 20;
  constexpr size_t kResident = 22;
  // A process shows as a zombie as soon as its first thread has exited, even if others still run.
  if (fields.size() <= kResident || (fields[1] == "Z" && fields[kThreads] == "1"))
    return std::nullopt;
  const auto number = [&](size_t at) { return ParseInteger<int64_t>(fields[at]).value_or(0); };
  return ProcessStatus{static_cast<pid_t>(number(2)),
                       static_cast<uint64_t>(number(kStart)),
                       number(12) + number(13) + number(14) + number(15),
                       number(kResident),
                       number(kThreads),
                       fields[1] == "T" || fields[1] == "t"};
}

bool StopParentsFirst(const std::set<pid_t>& processes, bool at_once) {
  const auto living = ReadLiving(processes);
  bool all_have_stopped = true;
  for (const auto& [pid, status] : living) {
    if (status.is_stopped) continue;
    all_have_stopped = false;
    const auto parent = living.find(status.parent);
    if (at_once || parent == living.end() || parent->second.is_stopped) kill(pid, SIGSTOP);
  }
  return all_have_stopped;
}

void ContinueChildrenFirst(const std::set<pid_t>& processes) {
  const auto living = ReadLiving(processes);
  std::multimap<pid_t, pid_t> children;
  std::vector<pid_t> order;
  for (const auto& [pid, status] : living) {
    if (living.contains(status.parent)) {
      children.emplace(status.parent, pid);
    } else {
      order.push_back(pid);
    }
  }
  for (size_t at = 0; at < order.size(); ++at) {
    while (const auto child = children.extract(order[at])) order.push_back(child.mapped());
  }
  for (size_t left = order.size(); left > 0; --left) kill(order[left - 1], SIGCONT);
}

}  // namespace berth
