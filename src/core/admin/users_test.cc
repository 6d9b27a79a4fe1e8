#include "model/users.h"

#include <google/protobuf/text_format.h>

#include "core/testing/test_cluster.h"

namespace berth {
namespace {

class UsersTest : public testing::Test {
 protected:
  UsersTest() { cluster_.AddQueue("vision"); }

  Status Update(const std::string& change) {
    v1::UpdateUserRequest request;
    BERTH_CHECK(google::protobuf::TextFormat::ParseFromString(change, &request));
    Status updated = cluster_.core().UpdateUser(request, "admin");
    cluster_.Settle();
    return updated;
  }

  Status CreateToken(const std::string& id, const std::string& user,
                     const std::string& group = "") {
    stored::Token token;
    token.mutable_facts()->set_id(id);
    token.mutable_facts()->set_user(user);
    if (!group.empty()) token.mutable_facts()->add_groups(group);
    Status created = cluster_.core().CreateToken(token, {}, "admin").status();
    cluster_.Settle();
    return created;
  }

  std::string QueueOfNewJob(const TestCluster::Work& work) {
    return cluster_.job(cluster_.Submit(work)).shared().queue;
  }

  const State& state() { return cluster_.core().state(); }

  TestCluster cluster_;
};

TEST_F(UsersTest, AJobThatNamesNoQueueGoesToItsOwners) {
  ASSERT_OK(Update("name: 'ana' queue: 'vision'"));
  cluster_.Restart();
  EXPECT_EQ(QueueOfNewJob({.owner = "ana"}), "vision");
  EXPECT_EQ(QueueOfNewJob({.queue = "default", .owner = "ana"}), "default");
  EXPECT_EQ(QueueOfNewJob({.owner = "bob"}), "default");
}

TEST_F(UsersTest, AnUpdateChangesOnlyWhatItNames) {
  ASSERT_OK(Update("name: 'ana' queue: 'vision'"));
  EXPECT_EQ(FindUserGroups(state().users, "ana"), nullptr);
  ASSERT_OK(Update("name: 'ana' groups {names: ['b', 'a', 'b', 'everyone']}"));
  EXPECT_EQ(DefaultQueueOf(state().users, "ana"), "vision");
  ASSERT_OK(Update("name: 'ana' queue: 'default'"));
  EXPECT_THAT(*FindUserGroups(state().users, "ana"), testing::ElementsAre("a", "b"));
}

TEST_F(UsersTest, BadUpdatesAreRefused) {
  EXPECT_ERROR(Update("name: 'ana' queue: 'vison'"), "did you mean 'vision'");
  EXPECT_ERROR(Update("name: 'ana'"), "nothing to change");
  EXPECT_ERROR(Update("queue: 'vision'"), "name: ");
  EXPECT_ERROR(Update("name: 'ana' groups {names: ''}"), "groups: ");
  EXPECT_TRUE(state().users.empty());
}

TEST_F(UsersTest, ADefaultQueueCannotBeDeleted) {
  ASSERT_OK(Update("name: 'ana' queue: 'vision'"));
  EXPECT_ERROR(cluster_.core().DeleteQueue("vision", "admin"), "the default queue of ana");
  ASSERT_OK(Update("name: 'ana' queue: ''"));
  ASSERT_OK(cluster_.core().DeleteQueue("vision", "admin"));
}

TEST_F(UsersTest, ANewTokenCannotNameGroupsThatWouldHaveNoEffect) {
  ASSERT_OK(Update("name: 'ana' groups {names: 'lab'}"));
  EXPECT_ERROR(CreateToken("1", "ana", "ops"), "berth user update ana");
  ASSERT_OK(CreateToken("2", "ana", "lab"));
  ASSERT_OK(CreateToken("3", "ana"));
}

TEST_F(UsersTest, RemovalWaitsForTheJobsAndLeavesOthersAlone) {
  cluster_.AddQueue("shared", 1,
                    "permissions {subjects {name: 'ana'} subjects {name: 'ana' is_group: true} "
                    "verbs: 'watch'} permissions {subjects {name: 'ana'} verbs: 'submit'}");
  ASSERT_OK(CreateToken("1", "ana"));
  ASSERT_OK(CreateToken("2", "bob"));
  ASSERT_OK(Update("name: 'ana' queue: 'vision'"));
  const JobId array = cluster_.Submit({.count = 3, .owner = "ana"});
  EXPECT_ERROR(cluster_.core().RemoveUser("ana", "admin"), "ana still has 3 jobs");

  cluster_.Cancel(cluster_.job(array).range());
  const Result<v1::RemoveUserResponse> removed = cluster_.core().RemoveUser("ana", "admin");
  ASSERT_OK(removed);
  cluster_.Settle();
  EXPECT_EQ(removed->revoked_tokens(), 1);
  EXPECT_NE(state().tokens.Find("2"), nullptr);
  const auto& permissions = state().queues.Find("shared")->settings->permissions();
  ASSERT_EQ(permissions.size(), 1);
  ASSERT_EQ(permissions[0].subjects_size(), 1);
  EXPECT_TRUE(permissions[0].subjects(0).is_group());
  EXPECT_ERROR(cluster_.core().RemoveUser("ana", "admin"), "there is no user 'ana'");
}

}  // namespace
}  // namespace berth
