#include "server/metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include "base/os/system.h"

namespace berth {

MetricSet::MetricSet() = default;
MetricSet::~MetricSet() = default;

prometheus::MetricFamily& MetricSet::Add(const std::string& name, std::string_view help,
                                         const Labels& labels) {
  const auto [place, is_new] = family_indexes_.try_emplace(name, families_.size());
  if (is_new) families_.push_back({name, std::string(help)});
  prometheus::MetricFamily& family = families_[place->second];
  prometheus::ClientMetric& sample = family.metric.emplace_back();
  for (const auto& [label, value] : labels)
    sample.label.push_back({std::string(label), std::string(value)});
  return family;
}

void MetricSet::Gauge(const std::string& name, std::string_view help, const Labels& labels,
                      double value) {
  prometheus::MetricFamily& family = Add(name, help, labels);
  family.type = prometheus::MetricType::Gauge;
  family.metric.back().gauge.value = value;
}

void MetricSet::Counter(const std::string& name, std::string_view help, const Labels& labels,
                        int64_t value) {
  prometheus::MetricFamily& family = Add(name, help, labels);
  family.type = prometheus::MetricType::Counter;
  family.metric.back().counter.value = static_cast<double>(value);
}

void MetricSet::Histogram(const std::string& name, std::string_view help, const Labels& labels,
                          const std::vector<Bucket>& buckets, double sum) {
  prometheus::MetricFamily& family = Add(name, help, labels);
  family.type = prometheus::MetricType::Histogram;
  auto& histogram = family.metric.back().histogram;
  for (const auto& [bound, count] : buckets)
    histogram.bucket.push_back({static_cast<uint64_t>(count), bound});
  histogram.sample_count = buckets.back().count;
  histogram.sample_sum = sum;
}

std::string MetricSet::Serialize() const {
  return prometheus::TextSerializer().Serialize(families_);
}

MetricsPage::MetricsPage(Duration interval, std::function<void(MetricSet&)> collect)
    : refresher_("berth-metrics", [this, interval, collect = std::move(collect)] {
        LowerThreadPriority();
        const SteadyTime start = SteadyNow();
        MetricSet metrics;
        collect(metrics);
        metrics.Gauge("berth_metrics_refresh_seconds", "How long this snapshot took to make.", {},
                      Seconds(SteadyNow() - start));
        metrics.Gauge("berth_metrics_timestamp_seconds", "When this snapshot was made.", {},
                      Seconds(WallNow().time_since_epoch()));
        std::string text = metrics.Serialize();
        const std::lock_guard lock(mutex_);
        text_.swap(text);
        return interval;
      }) {}

HttpResponse MetricsPage::Serve() const {
  const std::lock_guard lock(mutex_);
  if (text_.empty()) return {503, "the first snapshot is not ready\n"};
  return {200, text_, kMetricsType};
}

}  // namespace berth
