// Prometheus metrics, worked out in the background and served from the last snapshot.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/background.h"
#include "net/http_server.h"

namespace prometheus {
struct MetricFamily;
}

namespace berth {

inline constexpr const char* kMetricsType = "text/plain; version=0.0.4; charset=utf-8";
inline constexpr const char* kLeaderHelp = "1 if this server leads, and 0 if it stands by.";

// One snapshot. The samples of a name must agree on its kind, and differ in their labels.
class MetricSet {
 public:
  using Labels = std::vector<std::pair<std::string_view, std::string_view>>;
  struct Bucket {
    double bound = 0;
    int64_t count = 0;  // Of the values up to the bound. The last bucket has them all.
  };

  MetricSet();
  ~MetricSet();

  void Gauge(const std::string& name, std::string_view help, const Labels& labels, double value);
  void Counter(const std::string& name, std::string_view help, const Labels& labels, int64_t value);
  void Histogram(const std::string& name, std::string_view help, const Labels& labels,
                 const std::vector<Bucket>& buckets, double sum);

  // In Prometheus's text format.
  std::string Serialize() const;

 private:
  prometheus::MetricFamily& Add(const std::string& name, std::string_view help,
                                const Labels& labels);

  std::vector<prometheus::MetricFamily> families_;
  std::map<std::string, size_t> places_;
};

class MetricsPage {
 public:
  // `collect` runs on a thread that gives way to all others.
  MetricsPage(Duration interval, std::function<void(MetricSet&)> collect);

  // Thread-safe, and never waits for a refresh.
  HttpResponse Serve() const;

 private:
  mutable std::mutex mutex_;
  std::string text_;
  Background refresher_;
};

}  // namespace berth
