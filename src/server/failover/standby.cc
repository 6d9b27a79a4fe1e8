#include "server/failover/standby.h"

#include <sys/stat.h>

#include "base/digest.h"
#include "base/logging.h"
#include "base/os/system.h"
#include "net/http/gateway.h"
#include "net/rpc/channel.h"
#include "server/failover/backups.h"
#include "server/server.h"
#include "store/lease.h"

namespace berth {
namespace {

// A connection to the log that is silent for this long is replaced.
constexpr Duration kLogTimeout = std::chrono::seconds(20);

// The name under which this server holds the lease. It stays the same when the server restarts in
// the same folder, so that it need not wait for its own lease to expire.
std::string LeaseHolderName(const StateFolder& folder) {
  struct stat lock {};
  const Result<std::string> boot = ReadFile("/proc/sys/kernel/random/boot_id");
  if (!boot.ok() || stat(folder.lock().c_str(), &lock) != 0) return RandomHex(16);
  return Hex(Digest(fmt::format("{} {} {} {}", *boot, HostName(), lock.st_dev, lock.st_ino)));
}

}  // namespace

// One attempt to become the leader. The stores' connections share it, and stop working once the
// lease has been taken and then lost.
struct Standby::LeaseAttempt {
  explicit LeaseAttempt(ServerContext& context)
      : lease(*context.settings().database, context.settings().lease,
              LeaseHolderName(context.folder()), context.listeners().PublicServer()) {}

  Lease lease;
  std::atomic<bool> is_taken = false;
};

Result<std::unique_ptr<Standby>> Standby::Open(ServerContext& context) {
  std::unique_ptr<Standby> standby(new Standby(context));
  RETURN_IF_ERROR(standby->Listen());
  return standby;
}

Standby::~Standby() { context_.listeners().Withdraw(); }

Status Standby::Refusal() const {
  const std::lock_guard lock(mutex_);
  return Error(Code::kUnavailable, "{}; {}", kNotLeading,
               leader_.empty() ? "none does now" : leader_ + " does");
}

Status Standby::Listen() {
  Authenticator& authenticator = context_.authenticator();
  // Stop and Reload need kAdminister. A method that is not in the table counts as needing kUse, and
  // is refused with the leader's address.
  ASSIGN_OR_RETURN(grpc_, context_.listeners().OpenGrpc(
                              {.methods = ProcessMethods(context_, [this] { return runs_.load(); }),
                               .admit = [this, &authenticator](std::string_view authorization,
                                                               Right needs, SteadyTime arrival) {
                                 return needs == Right::kAdminister
                                            ? authenticator.Admit(authorization, needs, arrival)
                                            : Refusal();
                               }}));

  Routes routes = {PlainRoute("/health", Right::kNone, [] { return HttpResponse{204}; }),
                   PlainRoute("/ready", Right::kNone,
                              [] {
                                return HttpResponse{503, "standing by\n"};
                              }),
                   PlainRoute("/metrics", Right::kUse, [] {
                     MetricSet metrics;
                     metrics.Gauge("berth_leader", kLeaderHelp, {}, 0);
                     return HttpResponse{200, metrics.Serialize(), kMetricsType};
                   })};
  // These routes need kAdminister, and so are always refused below. They exist so that the refusal
  // has the format that each API's clients expect.
  routes.push_back(NativeRoute(fmt::format("{}...", kNativeRoutes), {}));
  for (const char* verb : {"GET", "POST", "PUT", "DELETE"})
    routes.push_back(GatewayRoute(verb, "/...", {}));
  ASSIGN_OR_RETURN(http_, context_.listeners().OpenHttp(
                              context_.listeners().MainHttpPort(std::move(routes)),
                              [this, &authenticator](const HttpRequest& request, Right needs) {
                                return needs == Right::kAdminister
                                           ? Refusal()
                                           : authenticator.AdmitHttp(request, needs);
                              }));
  return Ok();
}

Result<std::optional<Recovered>> Standby::Poll() {
  const Result<bool> leads = Follow();
  if (leads.value_or(false)) return std::move(replica_);
  const Code code = leads.status().code();
  if (code == Code::kDataLoss || code == Code::kFailedPrecondition) return leads.status();
  if (std::exchange(fault_, leads.status()) != fault_ && !fault_.ok())
    LogWarning("{}", MessageOf(fault_));
  // A Lease can be taken only once, so after a failed takeover start again with a new one.
  if (attempt_->is_taken) replica_.reset();
  return std::nullopt;
}

Result<bool> Standby::Follow() {
  if (!replica_) {
    attempt_ = std::make_shared<LeaseAttempt>(context_);
    const auto is_wanted = [attempt = attempt_] {
      return !attempt->is_taken || attempt->lease.IsHeld();
    };
    const Location& database = *context_.settings().database;
    RETURN_IF_ERROR(CheckHoldsCluster(context_.folder(), database.WithTimeout(kLogTimeout)));
    ASSIGN_OR_RETURN(replica_, OpenStores({database.WithTimeout(kLogTimeout, is_wanted),
                                           database.WithTimeout(database.timeout(), is_wanted)}));
  }
  const uint64_t before = replica_->model.state().sequence;
  RETURN_IF_ERROR(CatchUp(*replica_));
  if (const State& state = replica_->model.state(); state.sequence != before) {
    context_.authenticator().SetIdentities(state);
    int64_t runs = 0;
    state.queues.ForEach([&](const Queue& queue) { runs += queue.runs; });
    runs_ = runs;
  }

  ASSIGN_OR_RETURN(const std::optional<std::string> other, attempt_->lease.TryToTake());
  if (other) {
    context_.SetLeader(*other);
    const std::lock_guard lock(mutex_);
    if (std::exchange(leader_, *other) != *other && !other->empty())
      LogInfo("standing by; {} leads", *other);
    return false;
  }
  attempt_->is_taken = true;
  RETURN_IF_ERROR(TakeOver(*replica_));
  context_.SetLeader(
      DescribeServer(grpc_address().ForLocalClient(), context_.listeners().grpc_is_secure()));
  LogInfo("leading, from row {} and in epoch {}", replica_->model.state().sequence,
          replica_->log->identity().epoch);
  return true;
}

}  // namespace berth
