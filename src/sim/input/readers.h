// The readers behind ReadWorkload, one for each format. Each adds to the workload, and may have
// added part of a file when it fails. Their input must already be decoded to UTF-8.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "sim/workload.h"
#include "text/csv.h"
#include "text/field.h"

namespace berth::sim {

// What a job of a log becomes: one job with a CPU for each processor, or a gang of one-CPU members.
enum class SwfJobs { kSingle, kGangs };

// Returns the number of processors that the log's header gives, if it gives one.
Result<std::optional<int64_t>> ReadSwf(const std::string& name, std::string_view text, SwfJobs jobs,
                                       Workload& workload);
// Adds one node with a CPU for each processor.
void AddSwfMachine(int64_t processors, Workload& workload);

Status ReadAlibabaNodes(CsvReader& csv, Workload& workload);
Status ReadAlibabaPods(CsvReader& csv, Workload& workload);

// Reads a document that has only the key "reservations".
Status ReadReservations(const Field& document, Workload& workload);

// Call ReadConfig before ReadQueues, because the config sets the jobs' default priority class.
class ArmadaReader {
 public:
  explicit ArmadaReader(Workload& workload) : workload_(workload) {}

  Status ReadClusters(const Field& document);
  Status ReadConfig(const Field& document);
  Status ReadQueues(const Field& document);
  // Adds one warning that lists the keys that have no effect in berth.
  void Finish();

 private:
  struct Pending;

  Status ReadNodeTemplate(const Field& item, v1::NodeSpec node);
  Status ReadQueue(const Field& item, std::vector<Pending>& pending);
  Status ReadPreference(const Field& field, v1::JobSpec& spec);
  Status ReadJobTemplate(const Field& item, const std::string& queue, size_t position,
                         std::vector<Pending>& pending);

  Workload& workload_;
  std::string default_class_;
  std::set<std::string> queue_names_;
  IgnoredKeys ignored_;
  int64_t jobs_ = 0;
};

}  // namespace berth::sim
