#include "export/pulsar.h"

#include "base/logging.h"
#include "base/utf8.h"
#include "export/control_plane.h"
#include "views/watch/job_events.h"

namespace berth {
namespace {

constexpr Duration kBatchPause = std::chrono::milliseconds(100);
constexpr Duration kRetryDelay = std::chrono::seconds(1);
// Protobuf's overhead for an event and the cursor: their tags and lengths.
constexpr size_t kFramingBytes = 8;

// Publishes job events as WatchResponse messages of about `message_bytes` at most, keyed by job
// set.
class JobTopic final : public Sink<stored::JobEvent> {
 public:
  JobTopic(Producer producer, size_t message_bytes)
      : producer_(std::move(producer)), message_bytes_(message_bytes) {}

  Status Send(const EventBatch<stored::JobEvent>& batch) override {
    Producer::Messages messages;
    std::map<std::string, PendingMessage> pending_by_job_set;
    for (const auto& row : batch.rows) {
      ForEachChange(*row, Selector::Everything(), {}, [&](const JobChange& change) {
        if (change.event.has_notice()) return true;
        v1::JobEvent event;
        DescribeChange(change, event);
        event.set_cursor(WatchCursor::After(*row, change).ToString());
        PendingMessage& pending = pending_by_job_set[event.job_set()];
        const size_t bytes = event.ByteSizeLong() + kFramingBytes;
        if (pending.bytes > 0 && pending.bytes + bytes + event.cursor().size() > message_bytes_)
          messages[event.job_set()].push_back(
              std::exchange(pending, {}).content.SerializeAsString());
        pending.bytes += bytes;
        pending.content.set_cursor(event.cursor());
        *pending.content.add_events() = std::move(event);
        return true;
      });
    }
    for (const auto& [job_set, pending] : pending_by_job_set)
      messages[job_set].push_back(pending.content.SerializeAsString());
    return producer_.Publish(std::move(messages));
  }

 private:
  struct PendingMessage {
    v1::WatchResponse content;
    size_t bytes = 0;
  };

  Producer producer_;
  size_t message_bytes_;
};

class ControlTopic final : public Sink<stored::ControlEvent> {
 public:
  ControlTopic(Producer producer, size_t message_bytes)
      : producer_(std::move(producer)), message_bytes_(message_bytes) {}

  Status Send(const EventBatch<stored::ControlEvent>& batch) override {
    Producer::Messages messages;
    for (const auto& [sequence, event] : batch.entries) {
      const auto described = ToControlPlaneEvent(*event);
      if (!described) continue;
      if (described->ByteSizeLong() <= message_bytes_) {
        messages[""].push_back(described->SerializeAsString());
      } else {
        // Skip the event. The broker would refuse it on every try, and the export would stall.
        LogWarning("a bulk action in row {} is too large for --pulsar-message-size", sequence);
      }
    }
    return producer_.Publish(std::move(messages));
  }

 private:
  Producer producer_;
  size_t message_bytes_;
};

}  // namespace

Result<std::unique_ptr<PulsarExport>> PulsarExport::Start(const PulsarSettings& settings,
                                                          const Location& location, uint64_t epoch,
                                                          const Feed& feed) {
  ASSIGN_OR_RETURN(auto database, location.Open());
  database->Fence(epoch);
  std::unique_ptr<PulsarExport> made(
      new PulsarExport(settings, location, std::move(database), feed));
  RETURN_IF_ERROR(made->job_ingest_.LoadCursor());
  RETURN_IF_ERROR(made->control_ingest_.LoadCursor());
  made->publisher_.emplace("berth-pulsar", [own = made.get()] { return own->PublishBatch(); });
  return made;
}

PulsarExport::PulsarExport(const PulsarSettings& settings, const Location& location,
                           std::unique_ptr<Database> database, const Feed& feed)
    : feed_(feed),
      backlog_(settings.backlog),
      database_(std::move(database)),
      job_sink_(std::make_unique<JobTopic>(
          Producer(settings.broker, settings.job_topic,
                   [this, location] { return !stopping_ && location.IsWanted(); }),
          std::min(settings.message_bytes, Producer::kMaxMessageBytes))),
      control_sink_(std::make_unique<ControlTopic>(
          Producer(settings.broker, settings.control_topic,
                   [this, location] { return !stopping_ && location.IsWanted(); }),
          std::min(settings.message_bytes, Producer::kMaxMessageBytes))) {}

std::string PulsarExport::fault() const {
  const std::lock_guard lock(mutex_);
  return ToValidUtf8(MessageOf(fault_));
}

Duration PulsarExport::PublishBatch() {
  if (const uint64_t cut = feed_.cut(); cursor() < cut) {
    LogWarning("the export to Pulsar lacks rows {} to {}, which the log no longer has",
               cursor() + 1, cut);
    lost_rows_ += static_cast<int64_t>(cut - cursor());
    job_ingest_.SkipTo(cut);
    control_ingest_.SkipTo(cut);
  }
  const Result<bool> more_jobs = job_ingest_.IngestBatch(feed_);
  const Result<bool> more_control = control_ingest_.IngestBatch(feed_);
  const Status fault = more_jobs.ok() ? more_control.status() : more_jobs.status();
  const std::lock_guard lock(mutex_);
  if (std::exchange(fault_, fault) != fault && !fault.ok() && !stopping_)
    LogWarning("the export to Pulsar has to wait: {}", MessageOf(fault));
  if (!fault.ok()) return kRetryDelay;
  return *more_jobs || *more_control ? Duration() : kBatchPause;
}

}  // namespace berth
