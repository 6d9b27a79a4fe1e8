#include "hadoop/site.h"

#include "base/strings.h"

namespace berth::hadoop {
namespace {

const char* FileOf(std::string_view property) {
  if (property.starts_with("mapreduce.") || property.starts_with("yarn.app.mapreduce."))
    return "mapred-site.xml";
  if (property.starts_with("dfs.")) return "hdfs-site.xml";
  return property.starts_with("yarn.") ? "yarn-site.xml" : "core-site.xml";
}

}  // namespace

Properties AddressesOf(const v1::HadoopSite& site) {
  Properties properties = {{"mapreduce.framework.name", "yarn"},
                           {"yarn.resourcemanager.webapp.address", site.web()}};
  for (const char* protocol : {"", "scheduler.", "resource-tracker.", "admin."})
    properties[fmt::format("yarn.resourcemanager.{}address", protocol)] = site.resource_manager();
  if (!site.name_node().empty()) properties["fs.defaultFS"] = "hdfs://" + site.name_node();
  if (!site.history().empty()) {
    properties["mapreduce.jobhistory.address"] = site.history();
    properties["mapreduce.jobhistory.webapp.address"] = site.history_web();
  }
  return properties;
}

Properties PropertiesOf(const v1::HadoopSite& site) {
  Properties properties = AddressesOf(site);
  properties.insert({
      // The server restarts in under a second, and by default Hadoop waits 30 s to reconnect.
      {"yarn.resourcemanager.connect.retry-interval.ms", "1000"},
      // By default a NodeManager stops, with its containers, after 15 minutes without a server.
      {"yarn.nodemanager.resourcemanager.connect.max-wait.ms", "-1"},
      // By default a NodeManager picks a free port, and so would be a new node after a restart.
      {"yarn.nodemanager.address", "${yarn.nodemanager.hostname}:8041"},
      {"yarn.nodemanager.aux-services", "mapreduce_shuffle"},
      // The default list lacks HADOOP_MAPRED_HOME, which MapReduce jobs need to find their classes.
      {"yarn.nodemanager.env-whitelist",
       "JAVA_HOME,HADOOP_HOME,HADOOP_COMMON_HOME,HADOOP_HDFS_HOME,HADOOP_YARN_HOME,HADOOP_CONF_DIR,"
       "CLASSPATH_PREPEND_DISTCACHE,PATH,LANG,TZ,HADOOP_MAPRED_HOME"},
  });
  if (!site.history().empty())
    properties["yarn.log.server.url"] =
        fmt::format("http://{}/jobhistory/logs", site.history_web());
  return properties;
}

std::map<std::string, std::string> SiteFiles(const Properties& properties) {
  std::map<std::string, std::string> files;
  for (const auto& [name, value] : properties) {
    files[FileOf(name)] +=
        fmt::format("  <property>\n    <name>{}</name>\n    <value>{}</value>\n  </property>\n",
                    EscapeMarkup(name), EscapeMarkup(value));
  }
  for (auto& [name, text] : files)
    text = fmt::format("<?xml version=\"1.0\"?>\n<configuration>\n{}</configuration>\n", text);
  return files;
}

}  // namespace berth::hadoop
