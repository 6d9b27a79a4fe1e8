#include "agent/identity.h"

#include "base/logging.h"
#include "base/os/system.h"
#include "base/strings.h"
#include "model/agent_protocol.h"

namespace berth {

Result<AgentIdentity> AgentIdentity::Claim(const Path& folder) {
  // Jobs of other accounts must be able to reach their scripts.
  RETURN_IF_ERROR(MakeFolder(folder, 0711));
  Result<Fd> lock = LockFile(folder / "agent.lock");
  if (lock.status().code() == Code::kAlreadyExists) {
    return Error(Code::kAlreadyExists,
                 "another agent is running in {}; stop it, or choose another --name",
                 folder.string());
  }
  AgentIdentity identity;
  ASSIGN_OR_RETURN(identity.lock_, std::move(lock));
  identity.file_ = folder / "identity";
  if (!Exists(identity.file_)) {
    identity.agent_id_ = RandomHex(8);
    RETURN_IF_ERROR(identity.Save());
    return identity;
  }

  ASSIGN_OR_RETURN(const std::string text, ReadFile(identity.file_));
  const auto words = Split(Trim(text), ' ');
  const auto epoch = words.size() == 3 ? ParseInteger<uint64_t>(words[2]) : std::nullopt;
  if (!epoch) return Error(Code::kDataLoss, "{} is damaged", identity.file_.string());
  identity.agent_id_ = words[0];
  identity.cluster_id_ = words[1];
  identity.epoch_ = *epoch;
  return identity;
}

Status AgentIdentity::Save() const {
  return ReplaceFile(file_, fmt::format("{} {} {}\n", agent_id_, cluster_id_, epoch_));
}

void AgentIdentity::FillHello(agent::Hello& hello) const {
  hello.set_agent_id(agent_id_);
  hello.set_cluster_id(cluster_id_);
  hello.set_epoch(epoch_);
}

Status AgentIdentity::Accept(const agent::Welcome& welcome) {
  RETURN_IF_ERROR(CheckSameCluster(cluster_id_, epoch_, welcome));
  if (welcome.epoch() == epoch_) return Ok();
  const bool is_new = cluster_id_.empty();
  cluster_id_ = welcome.cluster_id();
  epoch_ = welcome.epoch();
  Status saved = Save();
  if (saved.ok() || is_new) return saved;
  // A full disk must not keep the reports of running jobs from the server.
  LogWarning("{}", MessageOf(saved));
  return Ok();
}

}  // namespace berth
