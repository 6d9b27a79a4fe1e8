#include "store/lease.h"

#include "base/os/system.h"

namespace berth {
namespace {

// Takes or renews the lease. It is an upsert because the table is unlogged, and so is empty after
// PostgreSQL has crashed.
constexpr const char* kTake =
    "INSERT INTO lease VALUES (true, ?1, ?2, clock_timestamp() + ?3 * interval '1 microsecond') "
    "ON CONFLICT (one) DO UPDATE SET holder = ?1, address = ?2, until = excluded.until "
    "WHERE lease.holder = ?1 OR lease.until < clock_timestamp() RETURNING 1";

constexpr int kRenewalsPerLease = 6;

}  // namespace

Lease::Lease(const Location& location, Duration length, std::string holder, std::string address)
    : location_(location.WithTimeout(length / 3)),
      length_(length),
      address_(std::move(address)),
      holder_(std::move(holder)) {}

Lease::~Lease() {
  if (!renewer_) return;
  renewer_.reset();
  database_->Run("DELETE FROM lease WHERE holder = ?", {holder_}).IgnoreError();
}

Result<std::optional<std::string>> Lease::TryToTake() {
  if (database_ == nullptr) {
    ASSIGN_OR_RETURN(database_, location_.Open());
  }
  std::optional<std::string> other;
  RETURN_IF_ERROR(database_->Query(
      "SELECT address FROM lease WHERE holder != ? AND until >= clock_timestamp()", {holder_},
      [&](const SqlRow& row) { return (other = row.Bytes(0)).has_value(); }));
  if (other) return other;
  const SteadyTime start = SteadyNow();
  ASSIGN_OR_RETURN(const int64_t taken,
                   database_->QueryInteger(kTake, {holder_, address_, length_.count()}));
  if (taken == 0) return "";  // Another server took it first.
  held_until_ = start + length_;
  renewer_.emplace("berth-lease", [this] { return Renew(); });
  return std::nullopt;
}

bool Lease::IsHeld() const {
  if (SteadyNow() >= held_until_.load()) has_lapsed_ = true;
  return !has_lapsed_;
}

Duration Lease::Renew() {
  const SteadyTime start = SteadyNow();
  if (!IsHeld()) return PeriodicTask::kUntilWoken;
  const auto renewed = database_->QueryInteger(kTake, {holder_, address_, length_.count()});
  if (!renewed.ok()) return length_ / kRenewalsPerLease / 5;
  held_until_ = *renewed == 1 ? start + length_ : start;
  return length_ / kRenewalsPerLease;
}

}  // namespace berth
