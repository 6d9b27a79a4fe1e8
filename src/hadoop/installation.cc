#include "hadoop/installation.h"

#include "base/os/system.h"
#include "base/strings.h"

namespace berth::hadoop {

Result<Installation> Installation::At(const Path& home) {
  constexpr std::string_view kCommon = "hadoop-common-";
  for (const Path& file : ListFolder(home / "share/hadoop/common")) {
    const std::string stem = file.stem().string();
    if (stem.starts_with(kCommon) && file.extension() == ".jar" && !stem.ends_with("-tests"))
      return Installation(std::filesystem::absolute(home), stem.substr(kCommon.size()));
  }
  return Error(Code::kNotFound, "{} is not a Hadoop home: it has no share/hadoop/common/{}*.jar",
               Quoted(home.string()), kCommon);
}

Program Installation::Run(std::string_view main_class, const Properties& properties,
                          const std::vector<std::string>& arguments) const {
  std::string class_path = GetEnv("HADOOP_CONF_DIR").value_or(home_ / "etc/hadoop");
  for (const char* part : {"common", "hdfs", "mapreduce", "yarn"})
    class_path += fmt::format(":{0}/lib/*:{0}/*", (home_ / "share/hadoop" / part).string());
  if (const auto more = GetEnv("HADOOP_CLASSPATH")) class_path += ":" + *more;
  const auto java_home = GetEnv("JAVA_HOME");
  Program program{
      .words = {java_home ? *java_home + "/bin/java" : "java",
                // Java 17 needs --add-opens, which Java 8 must be told to ignore.
                "-XX:+IgnoreUnrecognizedVMOptions", "--add-opens=java.base/java.lang=ALL-UNNAMED",
                "-Dhadoop.home.dir=" + home_.string(),
                "-Djava.library.path=" + (home_ / "lib/native").string(), "-cp", class_path,
                fmt::format("org.apache.hadoop.{}", main_class)},
      .environment = EnvironmentForPrograms()};
  for (const auto& [name, value] : properties)
    program.words.push_back(fmt::format("-D{}={}", name, value));
  program.words.insert(program.words.end(), arguments.begin(), arguments.end());
  return program;
}

}  // namespace berth::hadoop
