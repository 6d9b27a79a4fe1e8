// The service binoculars.Binoculars: reading a job's logs, and cordoning a node.
#include <deque>

#include "api/armada/common.h"
#include "base/os/system.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "compat/armada/binoculars.pb.h"
#include "server/jobs/logs.h"

namespace berth::armada {
namespace {

// The most log text in one response.
constexpr int64_t kMaxLogBytes = 2'000'000;
// How much each line's timestamp counts towards that limit, as it does in a Kubernetes pod log.
constexpr int64_t kBytesPerTimestamp = 31;

struct Line {
  int64_t time_us = 0;
  std::string text;
};

// Splits stdout or stderr into lines, each with the time at which its first byte was written.
class LineSplitter {
 public:
  explicit LineSplitter(int64_t start_time_us) : time_us_(start_time_us) {}

  // Appends a chunk of output, and returns how many new lines it began.
  int64_t Add(std::string_view data,
              const google::protobuf::RepeatedPtrField<v1::OutputMark>& marks) {
    const size_t before = lines_.size();
    auto mark = marks.begin();
    for (size_t at = 0; at < data.size();) {
      for (; mark != marks.end() && mark->offset() <= static_cast<int64_t>(at); ++mark)
        time_us_ = mark->write_time_us();
      const size_t end = std::min(data.find('\n', at), data.size());
      if (!is_open_) lines_.push_back({time_us_});
      lines_.back().text += data.substr(at, end - at);
      is_open_ = end == data.size();
      at = end + 1;
    }
    return static_cast<int64_t>(lines_.size() - before);
  }

  const std::vector<Line>& lines() const { return lines_; }

 private:
  int64_t time_us_;
  std::vector<Line> lines_;
  // The last line has no newline yet.
  bool is_open_ = false;
};

// Reads a run's output chunk by chunk without blocking, and returns it as a single response, with
// stdout and stderr merged by time.
class LogCollector final : public Source<binoculars::LogResponse> {
 public:
  LogCollector(std::unique_ptr<Source<v1::LogsResponse>> logs, const v1::Run& run,
               k8s::io::api::core::v1::PodLogOptions options, Waker wake)
      : logs_(std::move(logs)),
        options_(std::move(options)),
        wake_(std::move(wake)),
        out_(StartOf(run)),
        err_(StartOf(run)) {}

  Result<PullResult> Next(binoculars::LogResponse& response) override {
    v1::LogsResponse chunk;
    const Result<PullResult> pulled = logs_->Next(chunk);
    // This code means that the run's node is disconnected.
    if (pulled.status().code() == Code::kFailedPrecondition)
      return Error(Code::kUnavailable, "{}", MessageOf(pulled.status()));
    if (!pulled.ok() || *pulled == PullResult::kNothingYet) return pulled;
    const int64_t lines = out_.Add(chunk.stdout_data(), chunk.times().stdout_marks()) +
                          err_.Add(chunk.stderr_data(), chunk.times().stderr_marks());
    bytes_ += std::ssize(chunk.stdout_data()) + std::ssize(chunk.stderr_data()) +
              lines * kBytesPerTimestamp;
    if (*pulled == PullResult::kMessage && bytes_ < 2 * kMaxLogBytes) {
      wake_({});
      return PullResult::kNothingYet;
    }
    Fill(response);
    return PullResult::kLastMessage;
  }

 private:
  static int64_t StartOf(const v1::Run& run) {
    return run.start_time_us() != 0 ? run.start_time_us() : run.lease_time_us();
  }

  void Fill(binoculars::LogResponse& response) const {
    std::deque<Line> lines;
    std::ranges::merge(out_.lines(), err_.lines(), std::back_inserter(lines), {}, &Line::time_us,
                       &Line::time_us);
    while (options_.has_taillines() && std::ssize(lines) > options_.taillines()) lines.pop_front();
    int64_t bytes_left =
        options_.limitbytes() > 0 ? std::min(options_.limitbytes(), kMaxLogBytes) : kMaxLogBytes;
    for (const Line& line : lines) {
      bytes_left -= kBytesPerTimestamp;
      if (bytes_left <= 0) break;
      binoculars::LogLine& out = *response.add_log();
      out.set_timestamp(FormatRfc3339(FromMicros(line.time_us)));
      out.set_line(ToValidUtf8(line.text).substr(0, bytes_left));
      // The cut may have split a UTF-8 sequence.
      if (std::ssize(out.line()) == bytes_left) out.set_line(ToValidUtf8(out.line()));
      bytes_left -= std::ssize(out.line()) + 1;
    }
  }

  std::unique_ptr<Source<v1::LogsResponse>> logs_;
  k8s::io::api::core::v1::PodLogOptions options_;
  Waker wake_;
  LineSplitter out_;
  LineSplitter err_;
  int64_t bytes_ = 0;
};

// Returns the time, in microseconds, from which the request wants logs, or 0 for all of them.
int64_t SinceOf(const binoculars::LogRequest& request) {
  constexpr int64_t kLatestSecond = INT64_MAX / 1'000'000;
  if (const Result<Time> since = ParseRfc3339(request.since_time()); since.ok())
    return Micros(*since);
  const auto& options = request.log_options();
  if (options.sinceseconds() > 0)
    return Micros(WallNow()) - std::min(options.sinceseconds(), kLatestSecond) * 1'000'000;
  return std::clamp<int64_t>(options.sincetime().seconds(), 0, kLatestSecond) * 1'000'000;
}

OpenedSource<binoculars::LogResponse> Logs(Server& server, const Caller& caller,
                                           const binoculars::LogRequest& request,
                                           const Waker& wake) {
  const auto& options = request.log_options();
  if (options.taillines() < 0) return Invalid("logOptions.tailLines: it is negative");
  ASSIGN_OR_RETURN(
      const std::optional<Job> job,
      FindByUlid(caller, request.job_id(), *server.feed().view(), server.views().history()));
  if (!job || job->LastRun() == nullptr)
    return Error(Code::kNotFound, "job {} {}", Quoted(request.job_id()),
                 job ? "has not run" : "does not exist");
  v1::LogsRequest read;
  read.set_id(request.job_id());
  read.set_run(job->LastRun()->number());
  read.set_with_times(true);
  read.set_since_time_us(SinceOf(request));
  if (options.has_taillines())
    read.set_tail_lines(std::min<int64_t>(options.taillines(), UINT32_MAX));
  ASSIGN_OR_RETURN(auto logs, OpenLogs(server, caller, read, wake));
  return std::make_unique<LogCollector>(std::move(logs), *job->LastRun(), options, wake);
}

Result<Empty> Cordon(Core& core, const binoculars::CordonRequest& request,
                     const std::string& author) {
  v1::CordonRequest cordon;
  cordon.set_kind(v1::CORDON_KIND_NODE);
  cordon.set_name(request.node_name());
  cordon.set_reason("through Binoculars");
  return ToEmptyResult(core.SetCordon(cordon, author).status());
}

}  // namespace

void AddBinoculars(Server& server, Services& services) {
  Service service(server, services, "binoculars.Binoculars");
  service.Stream("Logs", Logs).streams = false;
  service.Command<binoculars::CordonRequest, Empty>("Cordon", Cordon, OnFullDisk::kUseReserve);
  service.Allow(Right::kUse, {"Logs"});
  service.Allow(Right::kCordonNodes, {"Cordon"});
}

}  // namespace berth::armada
