// `berth config`, which writes the configuration for Armada's and Hadoop's clients.
#include <sys/stat.h>

#include "base/os/system.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "cli/command.h"
#include "cli/output/terminal.h"
#include "daemon/yarn_flags.h"
#include "hadoop/site.h"
#include "text/field.h"
#include "text/proto_json/dialects.h"

namespace berth::cli {
namespace {

class Config final : public ClientCommand {
 public:
  Manual manual() const override {
    return {
        .usage = "config armada [flags]\nconfig hadoop DIR [flags]",
        .about =
            "armada: prints a config with which armadactl, and Armada's other Go clients, use this "
            "server.\n"
            "It holds your token.\n"
            "hadoop: writes the site files for Hadoop's clients and NodeManagers. They follow the "
            "flags\n"
            "of 'serve' that are given here or in --config, or else the server that is running.",
        .examples =
            "(umask 077; berth config armada > ~/.armadactl.yaml)\n"
            "berth config hadoop conf --config /etc/berth.yaml --name head.example.org"};
  }

  Options options() override { return Join({ServerOptions(), HadoopOptions(), ServeOptions()}); }

  Result<int> Run(const Flags& flags) override {
    const std::vector<std::string>& words = flags.operands;
    if (words.size() == 2 && words[0] == "hadoop") {
      RETURN_IF_ERROR(WriteHadoop(flags, words[1]));
      return 0;
    }
    if (words != std::vector<std::string>{"armada"})
      return UsageError("name the client: armada, or hadoop with a folder");
    for (const Option& option : Join({HadoopOptions(), ServeOptions()})) {
      if (flags.Has(option.name))
        return UsageError(fmt::format("--{} is for 'config hadoop'", option.name));
    }
    RETURN_IF_ERROR(PrintArmada());
    return 0;
  }

 private:
  Options HadoopOptions() {
    return {{"name", "HOST", "How other hosts reach the server. Default: this host's name.",
             Store(name_)},
            {"set", "PROPERTY=VALUE", "Adds a property, or replaces one. Can be repeated.",
             [this](std::string_view text) {
               const auto [name, value] = SplitOnce(text, '=');
               if (name.empty() || !value || !IsUtf8(text) || Printable(text) != text)
                 return Invalid("{} is not PROPERTY=VALUE, in plain text", Quoted(text));
               properties_[std::string(name)] = *value;
               return Ok();
             },
             "", true},
            {"force", "", "Replaces site files that differ.", Store(force_)},
            {"config", "FILE", "The server's config file.", Store(config_)}};
  }

  Options ServeOptions() {
    return Join({{{"host", "ADDRESS", "As for 'serve', and so are the flags below.", Store(host_)}},
                 YarnOptions(yarn_)});
  }

  Status PrintArmada() const {
    ASSIGN_OR_RETURN(Client client, Connect());
    ASSIGN_OR_RETURN(const v1::ServerStatus status, client.GetStatus());
    const Endpoint& server = client.endpoint();
    const Address http{server.address().host, static_cast<uint16_t>(status.http_port())};
    Print(fmt::format(
        "currentContext: berth\ncontexts:\n  berth:\n    armadaUrl: {}\n    armadaRestUrl: {}\n    "
        "forceNoTls: {}\n",
        JsonString(server.address().ToString()),
        JsonString((status.http_is_secure() ? "https://" : "http://") + http.ToString()),
        !server.is_secure()));
    if (!server.token().empty())
      Print(fmt::format("    basicAuth:\n      username: berth\n      password: {}\n",
                        JsonString(server.token())));
    if (!server.authority().empty()) {
      const Path file = server.folder() ? server.folder()->authority()
                                        : Endpoint::ConfigFile().replace_filename("ca.crt");
      PrintNote("Go clients trust the server once SSL_CERT_FILE names its authority" +
                (Exists(file) ? ", " + file.string() : ""));
    }
    return Ok();
  }

  Result<v1::HadoopSite> FindSite(const Flags& flags) {
    const Options options = ServeOptions();
    if (flags.Has("config")) {
      RETURN_IF_ERROR(ReadOptionsFile(config_, options, OtherKeys::kIgnored));
      RETURN_IF_ERROR(flags.ApplyTo(options));
    } else if (!flags.Has("name") && std::ranges::none_of(options, [&](const Option& option) {
                 return flags.Has(option.name);
               })) {
      Result<Client> client = Connect();
      const Result<v1::ServerStatus> status = client.ok() ? client->GetStatus() : client.status();
      if (status.ok() && status->has_hadoop()) return status->hadoop();
      if (flags.Has("server"))
        return status.ok() ? Invalid("that server runs without --yarn") : status.status();
      PrintNote("found no server with --yarn, so the files are for the default ports");
    }
    RETURN_IF_ERROR(yarn_.Complete(host_));
    return yarn_.Site(name_);
  }

  Status WriteHadoop(const Flags& flags, const Path& folder) {
    ASSIGN_OR_RETURN(const v1::HadoopSite site, FindSite(flags));
    properties_.merge(hadoop::PropertiesOf(site));
    const auto files = hadoop::SiteFiles(properties_);
    for (const auto& [name, text] : files) {
      const std::string old =
          ReadFile(folder / name).value_or(Exists(folder / name) ? "<property" : "");
      // Hadoop ships site files without any property, and those may be replaced. A file that cannot
      // be read counts as having properties.
      if (!force_ && old != text && old.find("<property") != std::string::npos) {
        return Error(Code::kAlreadyExists,
                     "{} has other settings; write to a new folder and merge, or add --force",
                     (folder / name).string());
      }
    }
    RETURN_IF_ERROR(MakeFolder(folder, 0755));
    for (const auto& [name, text] : files) {
      RETURN_IF_ERROR(ReplaceFile(folder / name, text));
      // YARN's containers run under other accounts, and must be able to read the files.
      if (chmod((folder / name).c_str(), 0644) != 0)
        return SystemError("cannot open up " + (folder / name).string());
      Print((folder / name).string() + "\n");
    }
    return Ok();
  }

  yarn::Settings yarn_;
  std::string host_ = "127.0.0.1";
  std::string name_ = HostName();
  std::string config_;
  hadoop::Properties properties_;
  bool force_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeConfig() { return std::make_unique<Config>(); }

}  // namespace berth::cli
