#include <google/protobuf/text_format.h>

#include "core/testing/test_cluster.h"

namespace berth {
namespace {

class ReservationsTest : public testing::Test {
 protected:
  using Hours = std::chrono::hours;
  using Minutes = std::chrono::minutes;

  ReservationsTest() {
    cluster_.Pass(Hours(1));
    cluster_.AddNodes(2, Host(2));
  }

  // `fields` complete a request for the tenth hour from now.
  Result<v1::Reservation> TryReserve(const std::string& fields) {
    v1::ReserveRequest request;
    request.set_name("new");
    request.set_start_time_us(Micros(cluster_.now() + Hours(10)));
    request.set_end_time_us(Micros(cluster_.now() + Hours(11)));
    BERTH_CHECK(google::protobuf::TextFormat::MergeFromString(fields, &request));
    Result<v1::Reservation> made = cluster_.core().Reserve(request, "admin");
    cluster_.Settle();
    return made;
  }
  std::string WhyRefused(const std::string& fields) {
    return std::string(MessageOf(TryReserve(fields).status()));
  }
  uint64_t Book(const std::string& name, const std::string& node, bool maintenance = true) {
    return cluster_.Reserve(name, {node}, cluster_.now() + Hours(10), cluster_.now() + Hours(11),
                            maintenance);
  }
  JobId RunOnFirstNode(Duration limit = {}, const std::string& more = "") {
    return cluster_.Submit(
        {.time = limit, .where = "node_selector {key: 'berth/node' value: 'n0'}", .more = more});
  }
  bool Exists(const std::string& name) {
    return cluster_.view().state.windows.Find(name) != nullptr;
  }

  TestCluster cluster_;
};

TEST_F(ReservationsTest, BadRequestsNameTheirCause) {
  Book("first", "n0");
  for (const auto& [fields, cause] : std::vector<std::pair<std::string, std::string>>{
           {"nodes: 'n0' maintenance: true", "hosts/n0 is in the maintenance window 'first'"},
           {"count: 2 maintenance: true", "more than the 1 node to choose from"},
           {"name: 'first' nodes: 'n1' maintenance: true", "there is already"},
           {"nodes: 'n7' maintenance: true", "there is no node 'n7'"},
           {"nodes: 'n1' maintenance: true start_time_us: 1", "is in the past"},
           {"nodes: 'n1' maintenance: true end_time_us: 7200000000", "is not after the start"},
           {"nodes: 'n1' subjects: 'queue:nope'", "'nope'"},
           {"nodes: 'n1' subjects: 'ana'", "is not user:NAME"},
           {"nodes: 'n1'", "say either"},
           {"maintenance: true", "say which nodes"}})
    EXPECT_THAT(WhyRefused(fields), testing::HasSubstr(cause)) << fields;
  EXPECT_FALSE(Exists("new"));
}

TEST_F(ReservationsTest, ACountTakesTheNodeWithTheLeastWorkToStop) {
  RunOnFirstNode();
  EXPECT_THAT(TryReserve("count: 1 maintenance: true").value().nodes(),
              testing::ElementsAre("hosts/n1"));
}

TEST_F(ReservationsTest, ARunIsStoppedInTimeForItsSignalAndGraceEvenAfterARestart) {
  const JobId job = RunOnFirstNode({}, "grace_ms: 120000 warning {signal: 10 lead_ms: 180000}");
  Book("disks", "n0");
  cluster_.Pass(Hours(10) - Minutes(6));
  cluster_.Restart();
  cluster_.Connect("n0", {.runs = {{job, 1}}});
  EXPECT_THAT(cluster_.Terminating(), testing::IsEmpty());
  cluster_.Pass(Minutes(1));
  EXPECT_THAT(cluster_.Terminating(), testing::ElementsAre(job));
  EXPECT_THAT(cluster_.job(job).progress().reason(), testing::HasSubstr("window 'disks'"));
  cluster_.StopTerminating();
  EXPECT_EQ(cluster_.job(job).state, v1::JOB_STATE_QUEUED);
}

TEST_F(ReservationsTest, ARunWhoseLimitEndsInTimeIsLeftUntilTheStart) {
  const JobId job = RunOnFirstNode(Hours(10));
  Book("disks", "n0");
  cluster_.Pass(Hours(10) - std::chrono::seconds(1));
  EXPECT_THAT(cluster_.Terminating(), testing::IsEmpty());
  cluster_.Pass(std::chrono::seconds(1));
  EXPECT_THAT(cluster_.Terminating(), testing::ElementsAre(job));
}

TEST_F(ReservationsTest, AWindowThatPassedInAnOutageStopsNothingAndKeepsItsId) {
  RunOnFirstNode();
  const uint64_t id = Book("disks", "n0");
  cluster_.Pass(Hours(12));
  EXPECT_FALSE(Exists("disks"));
  EXPECT_THAT(cluster_.Terminating(), testing::IsEmpty());
  cluster_.Restart();
  EXPECT_GT(Book("disks", "n0"), id);
}

TEST_F(ReservationsTest, TheServerResolvesAJobsReservation) {
  const uint64_t id = Book("class", "n0", /*maintenance=*/false);
  Book("disks", "n1");
  const auto id_for = [&](const std::string& where) {
    return cluster_.job(cluster_.Submit({.where = where})).needs().constraints().reservation_id();
  };
  EXPECT_EQ(id_for("reservation: 'class' reservation_id: 77"), id);
  EXPECT_EQ(id_for("reservation_id: 1"), 0U);
  EXPECT_FALSE(cluster_.TrySubmit({{.where = "reservation: 'disks'"}}).ok());
  EXPECT_FALSE(cluster_.TrySubmit({{.where = "reservation: 'gone'"}}).ok());
  EXPECT_FALSE(
      cluster_.TrySubmit({{.count = 3, .gang = "size: 3", .where = "reservation: 'class'"}}).ok());
  EXPECT_FALSE(cluster_.TrySubmit({{.time = Hours(2), .where = "reservation: 'class'"}})
                   .value()
                   .warning.empty());
}

TEST_F(ReservationsTest, AReservationGoesWithItsLastNodeOrSubject) {
  cluster_.AddQueue("lab");
  ASSERT_OK(TryReserve("nodes: 'n0' subjects: ['user:ana', 'queue:lab']").status());
  ASSERT_OK(cluster_.core().RemoveUser("ana", "admin").status());
  cluster_.Settle();
  EXPECT_TRUE(Exists("new"));
  ASSERT_OK(cluster_.core().DeleteQueue("lab", "admin"));
  cluster_.Settle();
  EXPECT_FALSE(Exists("new"));

  Book("disks", "n1");
  cluster_.Disconnect("n1");
  ASSERT_OK(cluster_.core().agents().DeleteNode("n1", "admin").status());
  cluster_.Settle();
  EXPECT_FALSE(Exists("disks"));
}

TEST_F(ReservationsTest, AJobThatALaterWindowKeepsOutOfItsReservationIsRefused) {
  const Time now = cluster_.now();
  cluster_.Reserve("mon", {"n0", "n1"}, now + Hours(1), now + Hours(3), /*maintenance=*/false);
  cluster_.Reserve("tue", {"n0"}, now + Hours(25), now + Hours(26), /*maintenance=*/false);
  cluster_.Reserve("disks", {"n1"}, now + Hours(5), now + Hours(6), /*maintenance=*/true);
  const auto refusal = [&](TestCluster::Work work) {
    work.where = "reservation: 'mon'";
    return std::string(MessageOf(cluster_.TrySubmit({work}).status()));
  };
  using testing::HasSubstr;
  EXPECT_THAT(refusal({.time = Hours(48)}), HasSubstr("'tue'; the longest that fits is --time 1d"));
  EXPECT_THAT(refusal({.no_requeue = true}), HasSubstr("without a time limit"));
  EXPECT_THAT(refusal({.time = Hours(24), .more = "begin_after_ms: 7200000"}),
              HasSubstr("--time 23h"));
  EXPECT_THAT(refusal({.needs = Cpus(2), .time = Hours(5), .gang = "size: 2"}),
              HasSubstr("'disks'; the longest that fits is --time 4h"));
  EXPECT_EQ(refusal({.time = Hours(24)}), "");
  EXPECT_EQ(refusal({}), "");
}

TEST_F(ReservationsTest, AnUpdateMovesAWaitingJobIntoAReservationAndOut) {
  const uint64_t id = Book("class", "n1", /*maintenance=*/false);
  const JobId job = cluster_.Submit({.time = Hours(2), .more = "begin_after_ms: 60000"});
  const auto move_to = [&](const std::string& name) {
    UpdateCommand command{.number = job.number, .author = "user", .by_administrator = false};
    command.update.set_reservation(name);
    Result<UpdateOutcome> outcome = cluster_.core().Update(command);
    cluster_.Settle();
    return outcome;
  };
  EXPECT_FALSE(move_to("gone").ok());
  EXPECT_THAT(move_to("class").value().warning, testing::HasSubstr("passes the end"));
  cluster_.Pass(Hours(1));
  EXPECT_EQ(cluster_.job(job).needs().constraints().reservation_id(), id);
  EXPECT_EQ(cluster_.NodeOf(job), "");
  ASSERT_OK(move_to("").status());
  EXPECT_NE(cluster_.NodeOf(job), "");
  EXPECT_FALSE(move_to("class").ok());
}

TEST_F(ReservationsTest, AReplacementKeepsItsJobsAndMayKeepAPastStart) {
  const v1::Reservation first = TryReserve("nodes: 'n0' subjects: 'user:user'").value();
  const JobId job = cluster_.Submit({.where = "reservation: 'new'"});
  EXPECT_THAT(WhyRefused("replace: true nodes: 'n0' subjects: 'user:ana'"),
              testing::HasSubstr("keep user:user"));
  EXPECT_THAT(WhyRefused("replace: true name: 'old' nodes: 'n0' maintenance: true"),
              testing::HasSubstr("there is no reservation"));
  EXPECT_EQ(TryReserve("replace: true nodes: 'n1' subjects: 'group:everyone'").value().id(),
            first.id());
  EXPECT_EQ(cluster_.NodeOf(job), "");
  cluster_.Pass(Hours(10) + Minutes(30));
  EXPECT_EQ(cluster_.NodeOf(job), "n1");

  const std::string longer =
      fmt::format("replace: true count: 1 start_time_us: {} ", first.start_time_us());
  const v1::Reservation extended = TryReserve(longer + "subjects: 'user:user'").value();
  EXPECT_EQ(extended.start_time_us(), first.start_time_us());
  EXPECT_THAT(extended.nodes(), testing::ElementsAre("hosts/n1"));
  cluster_.Pass(Hours(1));
  EXPECT_TRUE(Exists("new"));
  EXPECT_THAT(cluster_.Terminating(), testing::IsEmpty());
  EXPECT_GT(TryReserve(longer + "maintenance: true").value().id(), first.id());
  EXPECT_THAT(cluster_.Terminating(), testing::ElementsAre(job));
}

}  // namespace
}  // namespace berth
