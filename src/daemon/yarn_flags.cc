#include "daemon/yarn_flags.h"

#include "base/strings.h"
#include "jobfile/job_options.h"
#include "model/validation/names.h"

namespace berth {
namespace {

constexpr uint16_t kNameNodePort = 8020;

// Accepts HOST, HOST:PORT, and the form of Hadoop's fs.defaultFS: "hdfs://HOST:PORT/".
Result<Address> ParseNameNode(std::string_view text) {
  if (text.starts_with("hdfs://")) text.remove_prefix(std::size("hdfs://") - 1);
  if (text.ends_with('/')) text.remove_suffix(1);
  if (ValidateIdentifier(text).ok()) return Address{std::string(text), kNameNodePort};
  ASSIGN_OR_RETURN(Address address, Address::Parse(text));
  if (address.host.empty()) return Invalid("{} names no host", Quoted(text));
  return address;
}

Result<double> ParseShare(std::string_view text) {
  const auto percent =
      text.ends_with('%') ? ParseDouble(text.substr(0, text.size() - 1)) : std::nullopt;
  if (percent >= 0.0 && percent <= 100.0) return *percent / 100;
  return Invalid("{} is not from 0% to 100%", Quoted(text));
}

}  // namespace

Options YarnOptions(yarn::Settings& settings) {
  return {{"yarn", "[HOST:PORT]",
           "Serves Hadoop's clients and NodeManagers. Default: off, or else port 8032.",
           [&settings](std::string_view text) {
             settings.listens = text != "false";
             return text == "true" || text == "false"
                        ? Ok()
                        : Store(settings.address, Address::Parse)(text);
           }},
          {"yarn-allow", "HOST|NETWORK",
           "Admits it to that port, as any user it names. Can be repeated.",
           [&settings](std::string_view text) { return settings.allowed_networks.Add(text); }, "",
           true},
          {"yarn-queue", "QUEUE",
           "Opens it and its subqueues to YARN. Can be repeated. Default: default.",
           Checked(ValidateQueueName,
                   [&settings](std::string name) {
                     if (std::ranges::count(settings.queues, name) == 0)
                       settings.queues.push_back(std::move(name));
                   }),
           "", true},
          {"yarn-master-share", "PERCENT",
           "How much of a queue its application masters may hold. Default: 25%.",
           Store(settings.master_share, ParseShare)},
          {"yarn-web", "HOST:PORT", "For YARN's REST API. Default: port 8088.",
           Store(settings.web, Address::Parse)},
          {"yarn-namenode", "HOST:PORT", "YARN's ports open once this HDFS NameNode is ready.",
           Store(settings.name_node, ParseNameNode)},
          {"hadoop-home", "DIR", "Runs the JobHistory server of this Hadoop.",
           Store(settings.hadoop_home)},
          {"yarn-history", "HOST:PORT", "For its clients. Default: port 10020.",
           Store(settings.history, Address::Parse)},
          {"yarn-history-web", "HOST:PORT", "For its pages. Default: port 19888.",
           Store(settings.history_web, Address::Parse)}};
}

}  // namespace berth
