#include "server/server_context.h"

#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/logging.h"
#include "base/os/system.h"
#include "base/strings.h"
#include "net/tls/authority.h"
#include "server/failover/backups.h"

namespace berth {
namespace {

struct FileSystem {
  uint32_t magic;
  std::string_view name;
};

// SQLite's locking and shared memory are not reliable on these file systems.
constexpr std::array<FileSystem, 11> kNetworkFileSystems = {{{0x6969, "NFS"},
                                                             {0x517B, "SMB"},
                                                             {0xFF534D42, "CIFS"},
                                                             {0xFE534D42, "SMB"},
                                                             {0x0BD00BD0, "Lustre"},
                                                             {0x47504653, "GPFS"},
                                                             {0x19830326, "BeeGFS"},
                                                             {0x00C36400, "CephFS"},
                                                             {0x5346414F, "AFS"},
                                                             {0x6B414653, "AFS"},
                                                             {0x01021997, "9P"}}};

Status CheckFileSystem(const Path& folder) {
  struct statfs status {};
  if (statfs(folder.c_str(), &status) != 0) return SystemError("cannot examine " + folder.string());
  const auto* found = std::ranges::find(kNetworkFileSystems, static_cast<uint32_t>(status.f_type),
                                        &FileSystem::magic);
  if (found == kNetworkFileSystems.end()) return Ok();
  return Error(Code::kFailedPrecondition,
               "{} is on a network file system ({}), where the log is not safe; choose a local "
               "folder with --state or BERTH_STATE",
               folder.string(), found->name);
}

// Forgetting --database must not revive an old SQLite copy of the cluster, and adding it must not
// silently start a new cluster.
Status CheckStoreMatchesFlags(const StateFolder& folder, bool is_shared) {
  if (!is_shared) return CheckNotMoved(folder);
  if (!Exists(folder.moved()) && Exists(folder.log())) {
    return Error(
        Code::kFailedPrecondition,
        "{} has a store of its own; take it along with 'berth migrate', or choose another --state",
        folder.path().string());
  }
  return Ok();
}

}  // namespace

Result<Fd> ServerContext::LockFolder(const StateFolder& folder) {
  RETURN_IF_ERROR(MakeFolder(folder.path(), 0711));
  RETURN_IF_ERROR(CheckFileSystem(folder.path()));
  Result<Fd> lock = LockFile(folder.lock());
  if (lock.status().code() == Code::kAlreadyExists) {
    return Error(
        Code::kAlreadyExists,
        "another server is running in {}; end it with 'berth stop', or choose another --state",
        folder.path().string());
  }
  if (lock.ok()) unlink(folder.address().c_str());
  return lock;
}

ServerContext::ServerContext(StateFolder folder, ServerSettings settings, Controls controls)
    : folder_(std::move(folder)),
      settings_(std::move(settings)),
      controls_(std::move(controls)),
      policies_{settings_.policy} {}

Result<std::unique_ptr<ServerContext>> ServerContext::Open(const StateFolder& folder,
                                                           ServerSettings settings,
                                                           Controls controls) {
  std::unique_ptr<ServerContext> context(
      new ServerContext(folder, std::move(settings), std::move(controls)));
  const ServerSettings& own = context->settings_;
  RETURN_IF_ERROR(CheckStoreMatchesFlags(folder, own.database.has_value()));

  if (own.database) RETURN_IF_ERROR(CheckHoldsCluster(folder, *own.database));
  std::string authority;
  if (own.database || own.listen.WantsTls()) {
    ASSIGN_OR_RETURN(const auto log,
                     Log::Open(own.database.value_or(Location::OfFile(folder.log()))));
    ASSIGN_OR_RETURN(authority, log->Secret("authority", MakeAuthority));
    context->authority_ = CertificateOf(authority);
    if (own.database) {
      ASSIGN_OR_RETURN(context->agent_token_, log->Secret("agents", [] { return RandomHex(32); }));
      RETURN_IF_ERROR(MarkMoved(folder, *own.database, log->identity().cluster_id));
    }
  }
  ASSIGN_OR_RETURN(context->listeners_,
                   Listeners::Prepare(folder, own.listen, authority, own.access.no_auth));
  ASSIGN_OR_RETURN(context->authenticator_,
                   Authenticator::Load(folder.token(), own.access, context->agent_token_));
  if (own.access.no_auth)
    LogWarning("--no-auth: anyone on this machine can run jobs as {}", UserName());
  return context;
}

const Policy& ServerContext::policy() const {
  const std::lock_guard lock(mutex_);
  return policies_.back();
}

Status ServerContext::ReloadAuth(const AuthSettings& settings) {
  RETURN_IF_ERROR(listeners_->ReloadCertificates());
  return authenticator_->Reload(settings);
}

Status ServerContext::SetPolicy(Policy policy) {
  const std::lock_guard engine_lock(engine_mutex_);
  if (engine_ != nullptr) RETURN_IF_ERROR(engine_->SetPolicy(policy));
  const std::lock_guard lock(mutex_);
  policies_.push_back(std::move(policy));
  return Ok();
}

void ServerContext::SetEngine(Engine* engine) {
  const std::lock_guard lock(engine_mutex_);
  engine_ = engine;
}

void ServerContext::SetLeader(const std::string& server) {
  const std::lock_guard lock(mutex_);
  leader_ = server;
}

Result<Endpoint> ServerContext::FindLeader() const {
  const std::lock_guard lock(mutex_);
  if (leader_.empty()) return Error(Code::kUnavailable, "no server leads yet");
  // The leader is listed twice, because a client with several servers gives up sooner on one that
  // has gone silent.
  const std::string scheme = leader_.find("://") != std::string::npos ? ""
                             : IsLoopback(Address::Parse(leader_).value_or(Address()).host)
                                 ? "http://"
                                 : "https://";
  return Endpoint::At(fmt::format("{0}{1},{0}{1}", scheme, leader_), agent_token_, authority_);
}

}  // namespace berth
