#include "store/database.h"

#include "store/scratch_store.h"

namespace berth {
namespace {

constexpr auto kTestFormats = std::to_array<Schema::Format>({
    {"CREATE TABLE things (id INTEGER PRIMARY KEY, name TEXT, data BLOB, size REAL)",
     "CREATE TABLE things (id bigint PRIMARY KEY, name text, data bytea, size double precision);"},
    {"ALTER TABLE things ADD COLUMN more INTEGER DEFAULT 7",
     "ALTER TABLE things ADD COLUMN more bigint DEFAULT 7;"},
    {"CREATE TABLE half (id INTEGER); CREATE TABLE things (id INTEGER)",
     "CREATE TABLE half (id bigint); CREATE TABLE things (id bigint);"},
});

class DatabaseTest : public testing::Test {
 protected:
  DatabaseTest() { EXPECT_TRUE(database_->Migrate(schema_, 1).ok()); }

  Status Add(int id) { return database_->Run("INSERT INTO things (id) VALUES (?)", {id}); }
  int64_t Count() { return database_->QueryInteger("SELECT count(*) FROM things").value(); }

  ScratchStore store_;
  Schema schema_{"test", kTestFormats, {{"things"}}};
  std::unique_ptr<Database> database_ = store_.Open();
};

TEST_F(DatabaseTest, ValuesComeBackAsTheyWere) {
  const std::string bytes("\0\xff'?", 4);
  const std::string name = "it's \\ é ?1";
  ASSERT_OK(database_->Run("INSERT INTO things VALUES (?, ?, ?, ?)",
                           {INT64_MAX, name, Blob{bytes}, 0.1}));
  using Values = std::tuple<int64_t, std::string, std::string, double>;
  Values found;
  ASSERT_OK(database_->Query("SELECT * FROM things", {}, [&](const SqlRow& row) {
    found = Values(row.Integer(0), row.Bytes(1), row.Bytes(2), row.Real(3));
    return true;
  }));
  EXPECT_EQ(found, Values(INT64_MAX, name, bytes, 0.1));
}

TEST_F(DatabaseTest, ATransactionIsAllOrNothing) {
  EXPECT_FALSE(database_
                   ->Transaction([&] {
                     RETURN_IF_ERROR(Add(1));
                     return Add(1);
                   })
                   .ok());
  EXPECT_ERROR(database_->Transaction([&] {
    RETURN_IF_ERROR(Add(2));
    return Invalid("changed its mind");
  }),
               "changed its mind");
  EXPECT_EQ(Count(), 0);
  ASSERT_OK(database_->Transaction([&] { return Add(3); }));
  EXPECT_EQ(Count(), 1);
}

TEST_F(DatabaseTest, AReadTransactionSeesOneMoment) {
  ASSERT_OK(database_->ReadTransaction([&] {
    EXPECT_EQ(Count(), 0);
    store_.Run("INSERT INTO things (id) VALUES (1)");
    EXPECT_EQ(Count(), 0);
    return Ok();
  }));
  EXPECT_EQ(Count(), 1);
}

TEST_F(DatabaseTest, APageFollowsAnIndexWhateverTheStatisticsSay) {
  const bool is_postgres = database_->is_postgres();
  std::string plan;
  ASSERT_OK(database_->Query(
      fmt::format("EXPLAIN {} SELECT * FROM things WHERE name = 'x' ORDER BY id LIMIT 1000",
                  is_postgres ? "" : "QUERY PLAN"),
      {}, [&](const SqlRow& row) {
        plan += row.Bytes(is_postgres ? 0 : 3);
        return true;
      }));
  EXPECT_THAT(plan, testing::HasSubstr("things"));
  EXPECT_THAT(plan, testing::Not(testing::ContainsRegex("Sort|B-TREE")));
}

TEST_F(DatabaseTest, AScanGivesAllRowsOrStopsWhenTold) {
  ASSERT_OK(database_->Transaction([&] {
    for (int id = 0; id < 5000; ++id) RETURN_IF_ERROR(Add(id));
    return Ok();
  }));
  for (const int wanted : {3, 9999}) {
    int seen = 0;
    ASSERT_OK(database_->Scan("SELECT id FROM things ORDER BY id", {}, [&](const SqlRow& row) {
      EXPECT_EQ(row.Integer(0), seen);
      return ++seen < wanted;
    }));
    EXPECT_EQ(seen, std::min(wanted, 5000));
  }
}

TEST_F(DatabaseTest, AMigrationKeepsTheRows) {
  ASSERT_OK(Add(1));
  ASSERT_OK(database_->Migrate(schema_, 2));
  EXPECT_EQ(database_->QueryInteger("SELECT more FROM things WHERE id = 1").value(), 7);
  EXPECT_ERROR(database_->Migrate(schema_, 1), "has format version 2");
}

TEST_F(DatabaseTest, AnInterruptedMigrationChangesNothing) {
  EXPECT_FALSE(database_->Migrate(schema_).ok());
  EXPECT_EQ(database_->FormatOf(schema_).value(), 1);
  EXPECT_FALSE(database_->QueryInteger("SELECT count(*) FROM half").ok());
  ASSERT_OK(database_->Migrate(schema_, 2));
}

}  // namespace
}  // namespace berth
