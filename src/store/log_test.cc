#include "store/log.h"

#include "store/scratch_store.h"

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
    log_ = OpenToWrite();
  }

  std::unique_ptr<Log> OpenToWrite() const {
    auto log = Log::Open(store_.location()).value();
    EXPECT_TRUE(log->BeginEpoch().ok());
    return log;
  }

  void Tamper(const char* sql) { store_.Run(sql); }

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

  ScratchStore store_;
  const bool is_postgres_ = store_.location().is_postgres();
  std::unique_ptr<Log> log_ = OpenToWrite();
};

TEST_F(LogTest, KeepsItsRowsAndItsClusterButStartsANewEpoch) {
  const Log::Identity before = log_->identity();
  Reopen();
  EXPECT_THAT(RowsAfter(3).value(), ElementsAre("row 4", "row 5"));
  EXPECT_EQ(log_->identity().cluster_id, before.cluster_id);
  EXPECT_EQ(log_->identity().epoch, before.epoch + 1);
}

TEST_F(LogTest, EveryCommitIsSynced) {
  const char* query = is_postgres_
                          ? "SELECT count(*) WHERE current_setting('synchronous_commit') <> 'off'"
                          : "SELECT synchronous = 2 FROM pragma_synchronous";
  EXPECT_EQ(store_.Open()->QueryInteger(query).value(), 1);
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
  EXPECT_ERROR(RowsAfter(0), "row 4 of " + store_.location().name() + " is damaged");
  Tamper("DELETE FROM log WHERE sequence = 2");
  EXPECT_ERROR(RowsAfter(0), is_postgres_ ? "Restore a backup" : "--recover-to 1");
  Tamper("DELETE FROM snapshot_parts WHERE part = 1");
  EXPECT_ERROR(SnapshotParts(), "part 1 of the snapshot");
}

TEST_F(LogTest, AFormerWriterAddsNothing) {
  const auto successor = OpenToWrite();
  ASSERT_OK(successor->Append(6, FromMicros(6), "the successor's"));
  EXPECT_FALSE(log_->Append(6, FromMicros(6), "late").ok());
  Reopen();
  EXPECT_THAT(RowsAfter(5).value(), ElementsAre("the successor's"));
}

TEST_F(LogTest, ASecretIsMadeOnce) {
  const auto ask = [&](const char* made) {
    return Log::Open(store_.location()).value()->Secret("key", [=] { return made; }).value();
  };
  EXPECT_EQ(ask("first"), "first");
  EXPECT_EQ(ask("second"), "first");
}

TEST_F(LogTest, ALaterFormatIsRefused) {
  Tamper(is_postgres_ ? "UPDATE formats SET version = 99" : "PRAGMA user_version = 99");
  EXPECT_ERROR(Log::Open(store_.location()), "has format version 99");
}

}  // namespace
}  // namespace berth
