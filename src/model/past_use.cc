#include "model/past_use.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace berth {
namespace {

// Each time that the entries have grown by so many, those that count no more are dropped.
constexpr size_t kEntriesBetweenSweeps = 1024;
// After so many half-lives, a millionth of an average is left.
constexpr int kHalfLivesKept = 20;

std::string PackedKey(const PastUse::Key& key) {
  return key.queue + '\0' + key.user + '\0' + key.pool;
}

double PartLeftAfter(Duration passed, Duration half_life) {
  return std::exp2(-Seconds(std::max(passed, Duration())) / Seconds(half_life));
}

}  // namespace

AverageUse AverageUse::Of(const Resources& size, Duration held_for, Duration half_life) {
  const double part = 1 - PartLeftAfter(held_for, half_life);
  return {part * static_cast<double>(size.cpu_millis),
          part * static_cast<double>(size.memory_bytes),
          part * static_cast<double>(size.gpu_millis)};
}

void AverageUse::Add(const AverageUse& other) {
  cpu_millis += other.cpu_millis;
  memory_bytes += other.memory_bytes;
  gpu_millis += other.gpu_millis;
}

AverageUse AverageUse::Decayed(Duration passed, Duration half_life) const {
  const double part = PartLeftAfter(passed, half_life);
  return {part * cpu_millis, part * memory_bytes, part * gpu_millis};
}

Resources AverageUse::Rounded() const {
  return {.cpu_millis = std::llround(cpu_millis),
          .memory_bytes = std::llround(memory_bytes),
          .gpu_millis = std::llround(gpu_millis)};
}

AverageUse PastUse::AverageOf(const Entry& entry, Time now) const {
  return entry.average.Decayed(now - entry.time, half_life_);
}

template <class Matches>
void PastUse::EraseIf(Matches matches) {
  std::vector<std::string> keys;
  entries_.ForEach([&](const Entry& entry) {
    if (matches(entry)) keys.push_back(PackedKey(*entry.key));
  });
  for (const std::string& key : keys) entries_.Erase(key);
}

void PastUse::SetHalfLife(Duration half_life, Time now) {
  const CowMap<std::string, Entry> before = entries_;
  before.ForEach([&](const Entry& entry) {
    entries_.Set(PackedKey(*entry.key), {entry.key, AverageOf(entry, now), now});
  });
  half_life_ = half_life;
}

void PastUse::AddRun(const Key& key, const Resources& size, Time start, Time end) {
  const std::string packed = PackedKey(key);
  if (entries_.Find(packed) == nullptr) {
    if (entries_.size() % kEntriesBetweenSweeps == 0)
      EraseIf([&](const Entry& old) { return (end - old.time) / half_life_ >= kHalfLivesKept; });
    entries_.Set(packed, {.key = std::make_shared<const Key>(key), .time = end});
  }
  Entry& entry = entries_.Mutable(packed);
  entry.average = AverageOf(entry, end);
  entry.average.Add(AverageUse::Of(size, end - start, half_life_));
  entry.time = end;
}

void PastUse::ForgetQueue(const std::string& queue) {
  EraseIf([&](const Entry& entry) { return entry.key->queue == queue; });
}

stored::PastUse PastUse::RecordOf(const Entry& entry) {
  stored::PastUse record;
  record.set_queue(entry.key->queue);
  record.set_user(entry.key->user);
  record.set_pool(entry.key->pool);
  record.set_time_us(Micros(entry.time));
  record.set_cpu_millis(entry.average.cpu_millis);
  record.set_memory_bytes(entry.average.memory_bytes);
  record.set_gpu_millis(entry.average.gpu_millis);
  return record;
}

void PastUse::Restore(const stored::PastUse& record) {
  const auto key = std::make_shared<const Key>(Key{record.queue(), record.user(), record.pool()});
  entries_.Set(PackedKey(*key), {key,
                                 {record.cpu_millis(), record.memory_bytes(), record.gpu_millis()},
                                 FromMicros(record.time_us())});
}

}  // namespace berth
