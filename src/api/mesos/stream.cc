#include "api/mesos/stream.h"

#include "base/digest.h"
#include "base/limits.h"
#include "base/logging.h"
#include "base/os/system.h"
#include "base/quantity.h"
#include "text/proto_json/dialects.h"

namespace berth::mesos {
namespace {

constexpr size_t kMaxUnsentBytes = 64 * kMiB;

std::string NewStreamId() {
  const std::string hex = Hex(AsUuid(Digest(RandomHex(16))));
  return fmt::format("{}-{}-{}-{}-{}", hex.substr(0, 8), hex.substr(8, 4), hex.substr(12, 4),
                     hex.substr(16, 4), hex.substr(20));
}

}  // namespace

const char* ContentTypeOf(Encoding encoding) {
  return encoding == Encoding::kJson ? "application/json" : "application/x-protobuf";
}

std::string AsUuid(std::string bytes) {
  bytes[6] = static_cast<char>((bytes[6] & 0x0F) | 0x40);
  bytes[8] = static_cast<char>((bytes[8] & 0x3F) | 0x80);
  return bytes;
}

Stream::Stream(std::shared_ptr<HttpExchange> exchange, Encoding encoding)
    : exchange_(std::move(exchange)), encoding_(encoding), id_(NewStreamId()) {}

bool Stream::CountUnsent(size_t bytes) {
  unsent_ += bytes;
  if (unsent_ <= kMaxUnsentBytes) return true;
  LogWarning("dropping a Mesos framework that has {} of events unread",
             FormatBytes(kMaxUnsentBytes));
  Abort();
  return false;
}

void Stream::Abort() {
  is_closed_ = true;
  exchange_->Abort();
}

void Stream::AbortUnauthorized() {
  lost_authorization_ = true;
  Abort();
}

void Stream::SetQueues(std::vector<std::string> queues) {
  const std::lock_guard lock(mutex_);
  queues_ = std::move(queues);
}

std::vector<std::string> Stream::queues() {
  const std::lock_guard lock(mutex_);
  return queues_;
}

void Stream::Send(std::string records, bool is_last) {
  const std::lock_guard lock(mutex_);
  if (is_closed_) return;
  waiting_ = waiting_.empty() ? std::move(records) : std::move(waiting_) + records;
  ends_ = is_last;
  WriteNext();
}

void Stream::OnWritten() {
  const std::lock_guard lock(mutex_);
  unsent_ -= std::exchange(writing_, std::nullopt).value_or(0);
  WriteNext();
}

void Stream::WriteNext() {
  if (writing_ || (waiting_.empty() && !ends_)) return;
  writing_ = waiting_.size();
  if (std::exchange(begun_, true)) return exchange_->Continue(std::exchange(waiting_, {}), ends_);
  exchange_->Begin(
      {200, std::exchange(waiting_, {}), ContentTypeOf(encoding_), {{"Mesos-Stream-Id", id_}}});
}

void Outbox::Add(const std::shared_ptr<Stream>& stream, const Event& event) {
  if (stream->is_closed()) return;
  const std::string bytes =
      stream->encoding() == Encoding::kJson ? ToMesosJson(event) : event.SerializeAsString();
  const std::string head = fmt::format("{}\n", bytes.size());
  if (!stream->CountUnsent(head.size() + bytes.size())) return;
  Batch& batch = batches_[stream];
  batch.records.append(head).append(bytes);
  batch.ends_in_heartbeat = event.type() == Event::HEARTBEAT;
}

void Outbox::End(const std::shared_ptr<Stream>& stream, const std::optional<std::string>& error) {
  if (error) {
    Event event = MakeEvent(Event::ERROR);
    event.mutable_error()->set_message(*error);
    Add(stream, event);
  }
  batches_[stream].is_last = true;
}

std::function<void()> Outbox::Take() {
  if (batches_.empty()) return nullptr;
  // Some clients read a JSON stream line by line. RecordIO puts its newline after the length of the
  // next record, so they see an event only when another follows. A heartbeat provides that.
  for (const auto& [stream, batch] : batches_) {
    if (stream->encoding() == Encoding::kJson && !batch.ends_in_heartbeat && !batch.is_last)
      Add(stream, MakeEvent(Event::HEARTBEAT));
  }
  return [batches = std::exchange(batches_, {})]() mutable {
    for (auto& [stream, batch] : batches) stream->Send(std::move(batch.records), batch.is_last);
  };
}

}  // namespace berth::mesos
