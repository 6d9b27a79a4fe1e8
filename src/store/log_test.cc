#include "store/log.h"

#include "base/testing.h"

namespace berth {
namespace {

using testing::ElementsAre;

// Rows 1 to 5 hold "row 1" to "row 5", and were written at the times 1 to 5.
class LogTest : public testing::Test {
 protected:
  LogTest() {
    for (int i = 1; i <= 5; ++i) {
      EXPECT_TRUE(log_->Append(i, FromMicros(i), fmt::format("row {}", i)).ok());
    }
  }

  void Reopen() {
    log_.reset();
    log_ = Log::Open(path_).value();
  }

  void Tamper(const char* sql) { ASSERT_OK(Database::Open(path_).value()->Run(sql)); }

  Result<std::vector<std::string>> RowsAfter(uint64_t after) const {
    std::vector<std::string> rows;
    RETURN_IF_ERROR(
        log_->Read(after, log_->extent().last, [&](uint64_t /*sequence*/, std::string_view row) {
          rows.emplace_back(row);
          return true;
        }));
    return rows;
  }

  Status Snapshot(uint64_t sequence, const Status& outcome = Ok()) {
    return log_->WriteSnapshot(sequence, [&](const Log::PartSink& store) {
      RETURN_IF_ERROR(store(fmt::format("first of {}", sequence)));
      RETURN_IF_ERROR(outcome);
      return store("second");
    });
  }

  Result<std::vector<std::string>> SnapshotParts() const {
    std::vector<std::string> parts;
    RETURN_IF_ERROR(log_->ReadSnapshot([&](std::string_view part) {
      parts.emplace_back(part);
      return Ok();
    }));
    return parts;
  }

  ScratchFolder folder_;
  Path path_ = folder_.path() / "log.db";
  std::unique_ptr<Log> log_ = Log::Open(path_).value();
};

TEST_F(LogTest, KeepsItsRowsAndItsClusterButStartsANewEpoch) {
  const Log::Identity before = log_->identity();
  Reopen();
  EXPECT_THAT(RowsAfter(3).value(), ElementsAre("row 4", "row 5"));
  EXPECT_EQ(log_->identity().cluster_id, before.cluster_id);
  EXPECT_EQ(log_->identity().epoch, before.epoch + 1);
}

TEST_F(LogTest, EveryCommitIsSynced) {
  constexpr int64_t kFull = 2;
  EXPECT_EQ(Database::Open(path_).value()->QueryInteger("PRAGMA synchronous").value(), kFull);
}

TEST_F(LogTest, AnInterruptedSnapshotLeavesTheOldOne) {
  ASSERT_OK(Snapshot(2));
  EXPECT_ERROR(Snapshot(4, Invalid("interrupted")), "interrupted");
  Reopen();
  EXPECT_THAT(SnapshotParts().value(), ElementsAre("first of 2", "second"));
  ASSERT_OK(Snapshot(4));
  EXPECT_THAT(SnapshotParts().value(), ElementsAre("first of 4", "second"));
}

TEST_F(LogTest, IsCutOnlyBelowTheSnapshotTheCursorAndTheRetention) {
  const auto cut = [&](uint64_t cursor, int64_t before) {
    EXPECT_TRUE(log_->Cut(cursor, FromMicros(before)).ok());
    return log_->extent().cut;
  };
  EXPECT_EQ(cut(5, 99), 0U);
  ASSERT_OK(Snapshot(4));
  EXPECT_EQ(cut(1, 99), 1U);
  EXPECT_EQ(cut(5, 3), 2U);
  EXPECT_EQ(cut(5, 99), 4U);
  EXPECT_EQ(RowsAfter(3).status().code(), Code::kOutOfRange);
  EXPECT_THAT(RowsAfter(4).value(), ElementsAre("row 5"));
}

TEST_F(LogTest, NumbersGoOnAfterEveryRowIsCut) {
  ASSERT_OK(Snapshot(5));
  ASSERT_OK(log_->Cut(5, FromMicros(99)));
  Reopen();
  EXPECT_EQ(log_->extent().last, 5U);
}

TEST_F(LogTest, DamageIsNamed) {
  ASSERT_OK(Snapshot(1));
  Tamper("UPDATE log SET data = 'row X' WHERE sequence = 4");
  EXPECT_ERROR(RowsAfter(0), "row 4 of " + path_.string() + " is damaged");
  Tamper("DELETE FROM log WHERE sequence = 2");
  EXPECT_ERROR(RowsAfter(0), "--recover-to 1");
  Tamper("DELETE FROM snapshot_parts WHERE part = 1");
  EXPECT_ERROR(SnapshotParts(), "part 1 of the snapshot");
}

TEST_F(LogTest, ALaterFormatIsRefused) {
  Tamper("PRAGMA user_version = 99");
  EXPECT_ERROR(Log::Open(path_), "has format version 99");
}

}  // namespace
}  // namespace berth
