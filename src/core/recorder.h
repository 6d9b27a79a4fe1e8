// What the parts of the core write to: events, which are applied at once, and effects, which wait
// for the commit.
#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "berth/agent/agent.pb.h"
#include "berth/stored/events.pb.h"
#include "model/model.h"

namespace berth {

// What one connection is to be sent, in this order.
struct Dispatch {
  bool welcome = false;
  std::vector<Job> launches;                     // Each as it was when leased.
  Duration max_grace{};                          // For those.
  agent::Orders orders;                          // Stops and acknowledgements.
  std::vector<std::pair<uint64_t, Job>> probes;  // By id. Each has a live run on some node.
  std::optional<Duration> lease;                 // Only with a welcome.
  Status close;                                  // Unless OK, the connection ends with this.
};

using Effects = std::map<ConnectionId, Dispatch>;

void DescribePool(const Node& node, stored::Subject& subject);

class Recorder {
 public:
  explicit Recorder(Model model) : model_(std::move(model)), time_(model_.state().time) {}

  const State& state() const { return model_.state(); }
  Model& model() { return model_; }
  const Model& model() const { return model_; }

  // The time of the events that follow. It never goes back, whatever the clock does.
  Time time() const { return time_; }
  void SetTime(Time time) { time_ = std::max(time_, time); }

  // Each has `fill` complete a new event, then applies it. `job` may be a record in the state.
  template <class Fill>
  void Control(std::string_view author, Fill fill) {
    fill(Stamp(*row_.add_events()->mutable_control(), author));
    ApplyLast();
  }
  void Submitted(std::string_view author, stored::Submitted submitted);
  // See stored::Notice.
  void Notify(std::string_view author, const std::string& queue, const std::string& job_set,
              const v1::Payload& payload);
  template <class Fill>
  void Change(const Job& job, v1::JobState after, std::string_view author, Fill fill) {
    stored::JobEvent& event = Stamp(*row_.add_events()->mutable_job(), author);
    Describe(job, after, *event.mutable_subject());
    fill(event);
    ApplyLast();
  }

  Dispatch& To(ConnectionId connection) { return effects_[connection]; }

  // Of the row that is open.
  const stored::LogRow& row() const { return row_; }
  size_t bytes() const { return bytes_; }

  // Ends the row, unless it is empty.
  stored::LogRow TakeRow();
  Effects TakeEffects() { return std::exchange(effects_, {}); }

 private:
  template <class Event>
  Event& Stamp(Event& event, std::string_view author) const {
    event.set_time_us(Micros(time_));
    if (!author.empty()) event.set_author(std::string(author));
    return event;
  }
  void Describe(const Job& job, v1::JobState after, stored::Subject& subject) const;
  void ApplyLast();

  Model model_;
  Time time_;
  stored::LogRow row_;
  size_t bytes_ = 0;
  Effects effects_;
};

}  // namespace berth
