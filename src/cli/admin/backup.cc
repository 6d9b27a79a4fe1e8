// `berth backup`, `berth restore` and `berth migrate`, which work directly on a store and call no
// server.
#include "cli/admin/node_flags.h"
#include "cli/command.h"
#include "cli/output/terminal.h"
#include "daemon/serve_settings.h"
#include "server/failover/backups.h"
#include "text/field.h"

namespace berth::cli {
namespace {

class StoreCommand : public Command {
 public:
  Options options() override {
    return {{"state", "DIR", "The state folder. Default: as for serve.", Store(state_)},
            {"database", "URL", "The PostgreSQL database. Default: BERTH_DATABASE.",
             Store(database_, ParseDatabase)},
            {"config", "FILE", "The server's config file, for these two.", Store(config_)}};
  }

  Result<int> Run(const Flags& flags) final {
    if (!config_.empty()) {
      RETURN_IF_ERROR(ReadOptionsFile(config_, options(), OtherKeys::kIgnored));
      RETURN_IF_ERROR(flags.ApplyTo(options()));
    }
    RETURN_IF_ERROR(FindDatabase(database_));
    PrepareLongRunningProcess();
    RETURN_IF_ERROR(Copy(flags, StateFolder::Choose(state_)));
    return 0;
  }

 protected:
  virtual Status Copy(const Flags& flags, const StateFolder& folder) = 0;

  const std::optional<Location>& database() const { return database_; }

  Result<Stores> StoresOf(const StateFolder& folder) const {
    if (database_) return Stores{*database_, *database_};
    RETURN_IF_ERROR(CheckNotMoved(folder));
    return Stores::In(folder);
  }

  static Result<Path> FileOf(const Flags& flags) {
    if (flags.operands.size() != 1) return UsageError("name one file");
    return flags.operands[0];
  }

  static std::string Describe(const CopyInfo& copied) {
    return fmt::format("cluster {} up to row {}", copied.cluster_id, copied.sequence);
  }

 private:
  std::string state_;
  std::string config_;
  std::optional<Location> database_;
};

class BackupCommand final : public StoreCommand {
 public:
  Manual manual() const override {
    return {.usage = "backup FILE [flags]",
            .about =
                "Writes the log and the history to one file, while servers go on. It holds all "
                "that was\n"
                "acknowledged before, and the cluster's secrets, but no output of jobs.",
            .examples =
                "berth backup /backups/berth-$(date +%F)\nberth backup today --config "
                "/etc/berth/server.yaml"};
  }

 private:
  Status Copy(const Flags& flags, const StateFolder& folder) override {
    ASSIGN_OR_RETURN(const Path file, FileOf(flags));
    ASSIGN_OR_RETURN(const Stores stores, StoresOf(folder));
    ASSIGN_OR_RETURN(const CopyInfo copied, BackUp(stores, file));
    PrintNote(fmt::format("{} holds {}", file.string(), Describe(copied)));
    return Ok();
  }
};

class RestoreCommand final : public StoreCommand {
 public:
  Manual manual() const override {
    return {.usage = "restore FILE [flags]",
            .about =
                "Fills an empty state folder or database from a backup of either kind. Jobs that "
                "had not\n"
                "ended at the time of the backup may run again.",
            .examples =
                "berth restore today --state /var/lib/berth\nberth restore today --database "
                "postgresql://db/berth"};
  }

 private:
  Status Copy(const Flags& flags, const StateFolder& folder) override {
    ASSIGN_OR_RETURN(const Path file, FileOf(flags));
    ASSIGN_OR_RETURN(const Stores stores, StoresOf(folder));
    ASSIGN_OR_RETURN(const Fd claim, database() ? Fd() : ServerContext::LockFolder(folder));
    ASSIGN_OR_RETURN(const CopyInfo copied, Restore(file, stores));
    PrintNote(fmt::format("restored {}, as of {}", Describe(copied), FormatTime(copied.time)));
    return Ok();
  }
};

class MigrateCommand final : public StoreCommand {
 public:
  Manual manual() const override {
    return {.usage = "migrate --database URL [flags]",
            .about =
                "Moves the store of a state folder to an empty PostgreSQL database. Stop the "
                "server first;\n"
                "its jobs go on.",
            .examples =
                "berth stop\nberth migrate --database postgresql://db/berth\nberth serve "
                "--database postgresql://db/berth"};
  }

 private:
  Status Copy(const Flags& flags, const StateFolder& folder) override {
    RETURN_IF_ERROR(ExpectNoOperands(flags));
    if (!database()) return UsageError("say where to, with --database");
    RETURN_IF_ERROR(CheckNotMoved(folder));
    ASSIGN_OR_RETURN(const Fd claim, ServerContext::LockFolder(folder));
    ASSIGN_OR_RETURN(const CopyInfo copied,
                     CopyStores(Stores::In(folder), {*database(), *database()}));
    RETURN_IF_ERROR(MarkMoved(folder, *database(), copied.cluster_id));
    PrintNote(fmt::format("moved {} to {}; from now on start the server with --database",
                          Describe(copied), database()->name()));
    return Ok();
  }
};

}  // namespace

std::unique_ptr<Command> MakeBackup() { return std::make_unique<BackupCommand>(); }
std::unique_ptr<Command> MakeRestore() { return std::make_unique<RestoreCommand>(); }
std::unique_ptr<Command> MakeMigrate() { return std::make_unique<MigrateCommand>(); }

}  // namespace berth::cli
