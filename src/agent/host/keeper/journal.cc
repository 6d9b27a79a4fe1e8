#include "agent/host/keeper/journal.h"

#include <fcntl.h>
#include <unistd.h>

#include "agent/host/keeper/frames.h"
#include "base/os/system.h"

namespace berth {

Journal::Journal(Path file, std::string boot_id)
    : file_(std::move(file)), boot_id_(std::move(boot_id)) {
  const std::string bytes = ReadFile(file_, SIZE_MAX).value_or("");
  std::string_view rest = bytes;
  agent::JournalEntry entry;
  bool whole = true;
  while (const auto frame = TakeFrame(rest)) {
    whole = entry.ParseFromArray(frame->data(), static_cast<int>(frame->size()));
    if (!whole) break;
    if (entry.boot_id() == boot_id_) {
      id_ = entry.journal_id();
      cgroups_.assign(entry.cgroups().begin(), entry.cgroups().end());
    }
    if (id_.empty()) entry.clear_processes();  // Pids from another boot mean nothing.
    Apply(entry);
  }
  if (id_.empty() || !whole || !rest.empty()) id_ = RandomHex(8);
}

Journal Journal::Of(const Path& folder) {
  return {folder / "journal", ReadFile("/proc/sys/kernel/random/boot_id").value_or("unknown")};
}

void Journal::Apply(const agent::JournalEntry& entry) {
  if (entry.has_forgotten()) runs_.erase(FromMessage(entry.forgotten()));
  if (entry.has_report()) runs_[FromMessage(entry.report().id())].MergeFrom(entry);
}

void Journal::Record(const agent::JournalEntry& entry) {
  Apply(entry);
  if (fd_) AppendFrame(entry, unwritten_);
}

void Journal::SetCgroups(std::vector<std::string> cgroups) {
  cgroups_ = std::move(cgroups);
  fd_ = Fd();
}

void Journal::Add(RunId run, const std::string& ulid) {
  agent::JournalEntry entry;
  *entry.mutable_report()->mutable_id() = ToMessage(run);
  entry.set_ulid(ulid);
  Record(entry);
}

void Journal::AddProcess(RunId run, const agent::StartedProcess& process) {
  agent::JournalEntry entry;
  *entry.mutable_report()->mutable_id() = ToMessage(run);
  *entry.add_processes() = process;
  Record(entry);
}

void Journal::Update(const agent::Report& report) {
  agent::JournalEntry entry;
  *entry.mutable_report() = report;
  Record(entry);
}

void Journal::Forget(RunId run) {
  agent::JournalEntry entry;
  *entry.mutable_forgotten() = ToMessage(run);
  Record(entry);
}

bool Journal::Flush() {
  const std::string bytes = std::exchange(unwritten_, {});
  if (fd_ && bytes.size() <= appendable_bytes_ && WriteAll(fd_.get(), bytes)) {
    appendable_bytes_ -= bytes.size();
    return true;
  }
  if (Rewrite()) return true;
  fd_ = Fd();
  unlink(file_.c_str());
  return false;
}

bool Journal::Rewrite() {
  agent::JournalEntry first;
  first.set_journal_id(id_);
  first.set_boot_id(boot_id_);
  first.mutable_cgroups()->Add(cgroups_.begin(), cgroups_.end());
  std::string bytes;
  AppendFrame(first, bytes);
  for (const auto& [run, entry] : runs_) AppendFrame(entry, bytes);

  const std::string temporary = file_.string() + ".new";
  fd_ = OpenFile(temporary, O_WRONLY | O_CREAT | O_TRUNC).value_or(Fd());
  appendable_bytes_ = bytes.size() + 4 * kMiB;
  return fd_ && WriteAll(fd_.get(), bytes) && rename(temporary.c_str(), file_.c_str()) == 0;
}

}  // namespace berth
