#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "berth/v1/api.pb.h"
#include "views/ingest.h"
#include "views/job_blocks.h"
#include "views/viewer.h"

namespace berth {

// The jobs from `first` to `last`, both included, whether or not they exist.
struct IdSpan {
  static IdSpan Everything() { return {{}, {INT64_MAX, UINT32_MAX}}; }
  static IdSpan OfSubmission(uint64_t number) { return {{number, 0}, {number, UINT32_MAX}}; }

  JobId first;
  JobId last;
};

// Settled jobs, idempotency keys and usage. A job is written once, when it settles, and never
// changes. The const members are thread-safe.
class History final : public Sink<stored::JobEvent> {
 public:
  struct Query {
    const v1::Selection& filter;  // Its ids are not looked at, nor is `all_users`.
    uint64_t through = 0;         // Only jobs settled in rows up to this one.
    const Viewer* viewer = nullptr;
  };

  explicit History(const Readers& readers) : readers_(readers) {}

  Status Write(const Batch<stored::JobEvent>& batch, Database& database) override;
  // Deletes some of the jobs and keys that are older than these times. True if there may be more.
  static Result<bool> Expire(Time jobs_before, Time keys_before, Database& database);

  // Up to `limit` matching records that start in `span`, in order of id.
  Result<std::vector<Job>> List(const Query& query, IdSpan span, size_t limit) const;
  // The record that holds this job.
  Result<std::optional<Job>> Find(JobId id, uint64_t through) const;
  // The retries of the submissions from `first` to `last`, each with the number that it repeats.
  Result<std::map<uint64_t, uint64_t>> FindRetries(uint64_t first, uint64_t last) const;
  // Visits the numbers of matching records, the latest settled first, until `visit` returns false.
  Status ForEachLatest(const Query& query, const std::function<bool(uint64_t)>& visit) const;
  // Visits every matching record that has a member in `span`, and perhaps others. It is far quicker
  // than List.
  Status Scan(const Query& query, IdSpan span,
              const std::function<void(const JobFacts&)>& visit) const;

  Result<std::optional<KeyUse>> FindKey(const std::string& scoped_key) const;

 private:
  Result<std::vector<Job>> Select(const std::string& rest, const SqlValues& values) const;
  Result<std::string> ReadBlob(std::string_view digest) const;

  const Readers& readers_;
  // About how many rows are in no block. At first that is not known, so it has them counted.
  size_t unsealed_ = kRowsInABlock;
};

}  // namespace berth
