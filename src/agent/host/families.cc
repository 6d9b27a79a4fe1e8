// Without cgroups a run's processes are found by descent. Each process that the keeper starts is a
// subreaper, so its descendants stay below it however they detach. When it exits they fall to the
// keeper, and are told apart by their environment.
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <set>

#include "agent/host/enclosure.h"
#include "base/text.h"

namespace berth {
namespace {

// The living processes of the machine, by parent.
using ProcessTable = std::multimap<pid_t, pid_t>;

ProcessTable ReadProcessTable() {
  ProcessTable table;
  for (const Path& entry : ListFolder("/proc")) {
    const auto pid = ParseInteger<pid_t>(entry.filename().string());
    // PID (NAME) STATE PARENT ..., where the name may hold anything.
    const std::string stat = pid ? ReadFile(entry / "stat").value_or("") : "";
    const auto fields = Split(std::string_view(stat).substr(stat.rfind(')') + 1), ' ');
    constexpr size_t kThreads = 18;
    // A process looks dead once its first thread has exited.
    if (pid && fields.size() > kThreads && (fields[1] != "Z" || fields[kThreads] != "1")) {
      table.emplace(ParseInteger<pid_t>(fields[2]).value_or(0), *pid);
    }
  }
  return table;
}

// Where the kernel lists children, most runs end without a look at the whole table.
bool HasNoChildBut(const std::set<pid_t>& known) {
  const auto list = ReadFile(fmt::format("/proc/self/task/{}/children", getpid()));
  return list.ok() && std::ranges::all_of(Split(*list, ' '), [&](std::string_view child) {
           return child.empty() || known.contains(ParseInteger<pid_t>(child).value_or(0));
         });
}

std::vector<pid_t> WithDescendants(std::vector<pid_t> processes, ProcessTable table) {
  for (size_t i = 0; i < processes.size(); ++i) {
    while (const auto child = table.extract(processes[i])) processes.push_back(child.mapped());
  }
  return processes;
}

std::string UlidOf(pid_t pid) {
  const std::string environment = ReadFile(fmt::format("/proc/{}/environ", pid)).value_or("");
  for (const std::string_view variable : Split(environment, '\0')) {
    const auto [name, value] = SplitOnce(variable, '=');
    if (name == kUlidVariable) return std::string(value.value_or(""));
  }
  return "";
}

struct Everyone {
  std::set<pid_t> started;
  std::multiset<std::string> ulids;
};

class Family final : public Enclosure {
 public:
  Family(Everyone& everyone, const std::string& ulid)
      : everyone_(everyone), ulid_(everyone.ulids.insert(ulid)) {}
  ~Family() override { everyone_.ulids.erase(ulid_); }

  std::vector<int> Entrances() const override { return {}; }

  void OnStarted(pid_t pid) override {
    started_.insert(pid);
    everyone_.started.insert(pid);
  }

  void OnReaped(pid_t pid) override {
    started_.erase(pid);
    everyone_.started.erase(pid);
  }

  std::vector<pid_t> Processes() const override {
    if (started_.empty() && HasNoChildBut(everyone_.started)) return {};
    ProcessTable table = ReadProcessTable();
    std::vector<pid_t> heads(started_.begin(), started_.end());
    for (auto [child, end] = table.equal_range(getpid()); child != end; ++child) {
      if (everyone_.started.contains(child->second)) continue;
      // One that has cleared its environment goes with the first run that ends.
      const std::string ulid = UlidOf(child->second);
      if (ulid == *ulid_ || !everyone_.ulids.contains(ulid)) heads.push_back(child->second);
    }
    return WithDescendants(std::move(heads), std::move(table));
  }

  Use Measure() override { return {}; }

 private:
  Everyone& everyone_;
  std::multiset<std::string>::iterator ulid_;
  std::set<pid_t> started_;
};

class Families final : public Enclosures {
 public:
  Result<std::unique_ptr<Enclosure>> Make(const std::string& ulid,
                                          const v1::Resources& /*resources*/) override {
    return std::make_unique<Family>(everyone_, ulid);
  }
  std::vector<std::string> Roots() const override { return {}; }

 private:
  Everyone everyone_;
};

}  // namespace

std::unique_ptr<Enclosures> OpenFamilies() { return std::make_unique<Families>(); }

void KillOrphans(std::span<const std::string> ulids) {
  // Again and again, because they may fork meanwhile.
  for (int round = 0; round < 20 && !ulids.empty(); ++round) {
    ProcessTable table = ReadProcessTable();
    std::vector<pid_t> heads;
    for (const auto& [parent, pid] : table) {
      if (std::ranges::count(ulids, UlidOf(pid)) > 0) heads.push_back(pid);
    }
    if (heads.empty()) return;
    for (const pid_t pid : WithDescendants(std::move(heads), std::move(table))) kill(pid, SIGKILL);
  }
}

}  // namespace berth
