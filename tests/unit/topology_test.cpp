// Slots, the replies that describe a deployment, and the census of replicas. No sockets.

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "net/census.hpp"
#include "route/replies.hpp"
#include "route/slot.hpp"

namespace redislock::route {
namespace {

using net::Address;
using net::Census;
using net::Reply;
using Verdict = Census::Verdict;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

Reply number(std::int64_t value) { return {.type = Reply::Type::integer, .integer = value}; }
Reply text(std::string value) { return {.type = Reply::Type::string, .text = std::move(value)}; }
Reply error(std::string value) { return {.type = Reply::Type::error, .text = std::move(value)}; }
Reply list(std::vector<Reply> values) { return {.type = Reply::Type::array, .elements = std::move(values)}; }

Reply texts(const std::vector<std::string>& values) {
  Reply reply = list({});
  for (const std::string& value : values) reply.elements.push_back(text(value));
  return reply;
}

Reply node(Reply host, std::int64_t port) { return list({std::move(host), number(port), text("id")}); }

const Address asked{"seed", 7000};

TEST(Slots, FollowTheHashTagRules) {
  EXPECT_EQ(slot_of("123456789"), 0x31C3);  // The check value of CRC-16/XMODEM.
  EXPECT_EQ(slot_of("a}b{c}"), slot_of("c"));
  EXPECT_EQ(slot_of("{a}{b}"), slot_of("a"));
  EXPECT_EQ(slot_of("{{a}}"), slot_of("{a"));
  EXPECT_NE(slot_of("a{}{b}"), slot_of("b"));
  EXPECT_NE(slot_of("a{b"), slot_of("b"));
}

TEST(Slots, EachHasTheSmallestTagThatHashesToIt) {
  for (Slot slot = 0; slot < slot_count; ++slot) ASSERT_EQ(slot_of(tag_of(slot)), slot);
  EXPECT_EQ(tag_of(slot_of("0")), "{0}");
  EXPECT_EQ(tag_of(slot_of("109757")), "{109757}");
}

TEST(Redirects, NameAKindASlotAndATarget) {
  const Redirect moved = parse_redirect("MOVED 16383 10.0.0.1:7001", asked).value();
  EXPECT_EQ(moved.kind, Redirect::Kind::moved);
  EXPECT_EQ(moved.slot, 16383);
  EXPECT_EQ(moved.target, (Address{"10.0.0.1", 7001}));
  EXPECT_EQ(parse_redirect("ASK 0 a:1", asked).value().kind, Redirect::Kind::ask);
  EXPECT_EQ(parse_redirect("ASK 0 ::1:7001", asked).value().target, (Address{"::1", 7001}));
  EXPECT_EQ(parse_redirect("ASK 0 [::1]:7001", asked).value().target, (Address{"::1", 7001}));
}

TEST(Redirects, WithoutAHostMeanTheOneThatWasAsked) {
  EXPECT_EQ(parse_redirect("MOVED 1 :7001", asked).value().target, (Address{"seed", 7001}));
  EXPECT_EQ(parse_redirect("MOVED 1 :7001", {"/run/redis", 0}).value().target, (Address{"localhost", 7001}));
}

TEST(Redirects, ThatLeadNowhereAreNone) {
  for (const char* reply : {"", "MOVED", "ERR 1 a:1", "MOVED 1 ?:7001", "MOVED 16384 a:1", "MOVED -1 a:1",
                            "MOVED 1 a", "MOVED 1 a:0", "MOVED 1 a:65536", "MOVED 1 a\x1b:1"}) {
    EXPECT_FALSE(parse_redirect(reply, asked)) << reply;
  }
}

TEST(SlotMaps, GroupRangesByPrimaryAndFillInMissingHosts) {
  const auto shards =
      parse_slots(list({list({number(0), number(9), node(text(""), 1), node(Reply{}, 2)}),
                        list({number(10), number(19), node(text("b"), 1), node(text("?"), 3)}),
                        list({number(20), number(29), node(Reply{}, 1), node(text(""), 2)})}),
                  asked);
  ASSERT_EQ(shards.size(), 2U);
  EXPECT_EQ(shards[0].shard.primary, (Address{"seed", 1}));
  EXPECT_THAT(shards[0].shard.slots, ElementsAre(SlotRange{0, 9}, SlotRange{20, 29}));
  EXPECT_THAT(shards[0].replicas, ElementsAre(Address{"seed", 2}));
  EXPECT_THAT(shards[1].replicas, IsEmpty());
}

TEST(SlotMaps, LeaveOutWhatMakesNoSense) {
  const Reply owner = node(text("a"), 1);
  const auto shards = parse_slots(
      list({list({number(0), number(9), owner}), list({number(9), number(12), owner}),
            list({number(30), number(20), owner}), list({number(40), number(16384), owner}),
            list({number(50), number(59), node(text("?"), 1)}), list({number(60), number(69)}), number(7)}),
      asked);
  ASSERT_EQ(shards.size(), 1U);
  EXPECT_THAT(shards[0].shard.slots, ElementsAre(SlotRange{0, 9}));
}

TEST(ClusterNodes, ShowOnlyAnUnsuspectedPrimaryWithSlotsAsSound) {
  const std::string nodes =
      "a h:1@2 master - 0 5 1 connected 0-99\n"
      "b h:2@3 master,fail? - 5 5 2 connected 100-199\n"
      "c h:3@4 master - 0 5 3 disconnected 200-299\n"
      "d h:4@5 master - 0 5 4 connected\n"
      "e h:5@6 slave a 0 5 1 connected\n";
  const Reply time = texts({"1", "0"});
  EXPECT_EQ(parse_testimony(nodes, time, "a", 4s), Testimony::sound);
  for (const char* id : {"b", "c", "d", "e", "f"}) {
    EXPECT_EQ(parse_testimony(nodes, time, id, 4s), Testimony::unsound) << id;
  }
}

TEST(ClusterNodes, ShowAPrimaryAsSoundOnlyIfItHasAnsweredLatelyAndOwesNoAnswer) {
  const std::string nodes =
      "a h:1@2 master - 0 96600 1 connected 0-99\n"
      "b h:2@3 master - 0 96400 2 connected 100-199\n"
      "c h:3@4 master - 99000 98000 3 connected 200-299\n";
  const Reply time = texts({"100", "500000"});
  EXPECT_EQ(parse_testimony(nodes, time, "a", 4s), Testimony::sound);
  EXPECT_EQ(parse_testimony(nodes, time, "b", 4s), Testimony::unsure);
  EXPECT_EQ(parse_testimony(nodes, time, "b", 5s), Testimony::sound);
  EXPECT_EQ(parse_testimony(nodes, time, "c", 4s), Testimony::unsure);
  EXPECT_EQ(parse_testimony(nodes, error("NOPERM"), "a", 4s), Testimony::unsure);
}

TEST(SentinelReplies, DescribeInstances) {
  const auto replicas = parse_instances(
      list({texts({"ip", "a", "port", "1", "last-ok-ping-reply", "70", "master-host", "?", "odd"}),
            texts({"ip", "b", "port", "2", "master-link-down-time", "-1000", "master-host", "p"}),
            texts({"ip", "c", "port", "x"})}));
  ASSERT_EQ(replicas.size(), 2U);
  EXPECT_EQ(replicas[0].silent, 70ms);
  EXPECT_FALSE(replicas[0].seen_following);
  EXPECT_GT(replicas[1].unlinked, 1h);
  EXPECT_TRUE(replicas[1].seen_following);
}

class CensusTest : public ::testing::Test {
 protected:
  /// Lets `time` pass, and answers the question that is then due.
  Verdict answer(const Reply& reply, Clock::duration time = 1s) {
    now += time;
    return census.answer(census.question(now), reply, now);
  }

  /// The primary is at offset 100. Replicas are given as a port and an offset.
  void lists(const std::vector<std::pair<int, int>>& replicas) {
    Reply entries = list({});
    for (const auto& [port, offset] : replicas) {
      entries.elements.push_back(texts({"r", std::to_string(port), std::to_string(offset)}));
    }
    ASSERT_EQ(answer(list({text("master"), number(100), entries})), Verdict::counted);
  }

  void waits_and_gets(unsigned got) { census.acknowledged(census.required(), got, now); }

  const Reply denied = error("NOPERM this user has no permissions to run the command");
  Census census{std::nullopt};
  TimePoint now = TimePoint{} + 1h;
};

TEST_F(CensusTest, AFixedCountNeverAsksOrChanges) {
  Census fixed{2};
  fixed.expect({{"a", 1}, {"b", 1}, {"c", 1}});
  fixed.acknowledged(2, 0, now);
  EXPECT_THAT(fixed.question(now), IsEmpty());
  EXPECT_FALSE(fixed.short_since());
  EXPECT_EQ(fixed.required(), 2U);
}

TEST_F(CensusTest, AsksUntilAnsweredAndAgainWhenStaleOrReconnected) {
  EXPECT_EQ(census.question(now).size(), 1U);
  EXPECT_EQ(census.question(now).front(), "ROLE");
  lists({});
  EXPECT_TRUE(census.question(now + 200ms).empty());
  EXPECT_FALSE(census.question(now + 300ms).empty());
  census.forget_freshness();
  EXPECT_FALSE(census.question(now).empty());
}

TEST_F(CensusTest, FallsBackToInfoAndCountsOnlyReplicasThatAreOnline) {
  EXPECT_EQ(answer(denied), Verdict::ask_again);
  EXPECT_EQ(census.question(now).front(), "INFO");
  EXPECT_EQ(answer(text("# Replication\r\nrole:master\r\nslave0:ip=::1,port=1,state=online,offset=5,lag=0\r\n"
                        "slave1:ip=b,port=2,state=wait_bgsave,offset=0,lag=0\r\nmaster_repl_offset:9\r\n")),
            Verdict::counted);
  EXPECT_EQ(census.required(), 1U);
  EXPECT_THAT(census.missing(), ElementsAre(Address{"::1", 1}));
}

TEST_F(CensusTest, FallsBackToWaitAndThenRefusesToGuess) {
  answer(denied);
  answer(error("ERR unknown command 'INFO'"));
  EXPECT_EQ(census.question(now).front(), "WAIT");
  EXPECT_EQ(answer(number(2)), Verdict::counted);
  EXPECT_EQ(census.required(), 2U);
  EXPECT_EQ(answer(denied, 1min), Verdict::unknowable);
  EXPECT_FALSE(census.question(now).empty());
  EXPECT_THAT(Census::refusal().message, HasSubstr("replica_acks"));
}

TEST_F(CensusTest, KnowsAReplicaByEveryAnswer) {
  EXPECT_EQ(answer(list({text("slave")})), Verdict::demoted);
  EXPECT_EQ(answer(text("role:slave\r\n")), Verdict::demoted);
  EXPECT_EQ(answer(error("ERR WAIT cannot be used with replica instances.")), Verdict::demoted);
}

TEST_F(CensusTest, KeepsCountingAMissingReplicaEvenIfAnotherTakesItsPlace) {
  lists({{1, 100}});
  lists({{2, 100}});
  EXPECT_EQ(census.required(), 2U);
  EXPECT_THAT(census.missing(), ElementsAre(Address{"r", 1}));
}

TEST_F(CensusTest, CountsReplicasThatShareAnAddress) {
  lists({{1, 100}, {1, 100}});
  lists({{1, 100}, {1, 100}});
  EXPECT_EQ(census.required(), 2U);
}

TEST_F(CensusTest, WritesOffOnlyThoseThatWereMissingByTheCutoff) {
  lists({{1, 100}, {2, 100}});
  lists({{2, 100}});
  waits_and_gets(1);
  const TimePoint first_went = now;
  lists({});
  census.write_off(first_went - 1ms);
  EXPECT_EQ(census.required(), 2U);
  census.write_off(first_went);
  EXPECT_EQ(census.required(), 1U);
  EXPECT_EQ(census.short_since(), now);
}

TEST_F(CensusTest, WritesOffAFrozenReplicaUntilItMovesButNotASlowOne) {
  lists({{1, 50}, {2, 50}});
  waits_and_gets(0);
  const TimePoint cutoff = now;
  lists({{1, 50}, {2, 60}});
  census.write_off(cutoff);
  lists({{1, 50}, {2, 100}});
  EXPECT_EQ(census.required(), 1U);
  lists({{1, 70}, {2, 100}});
  EXPECT_EQ(census.required(), 2U);
}

TEST_F(CensusTest, GivesAReplicaThatLeavesItsWholeGraceThoughItWasSeenBehind) {
  lists({{1, 50}});
  waits_and_gets(0);
  const TimePoint cutoff = now;
  lists({});
  census.write_off(cutoff);
  EXPECT_EQ(census.required(), 1U);
  census.write_off(now);
  EXPECT_EQ(census.required(), 0U);
}

TEST_F(CensusTest, HoldsAgainstAReplicaThatLeavesTheTimeForWhichItWasSeenFrozen) {
  lists({{1, 50}});
  waits_and_gets(0);
  const TimePoint froze = now;
  for (int count = 0; count < 3; ++count) lists({{1, 50}});
  lists({});
  census.write_off(froze + 1s);
  EXPECT_EQ(census.required(), 0U);
}

TEST_F(CensusTest, AShortfallEndsWithAFullWaitOrAFullRoll) {
  lists({{1, 50}});
  waits_and_gets(0);
  EXPECT_EQ(census.short_since(), now);
  waits_and_gets(1);
  EXPECT_FALSE(census.short_since());
  waits_and_gets(0);
  lists({{1, 100}});
  EXPECT_FALSE(census.short_since());
}

TEST_F(CensusTest, ExpectsWhatTheTopologyListsUntilThatIsWrittenOff) {
  const std::vector<Address> listed{{"r", 1}};
  census.expect(listed);
  lists({});
  EXPECT_EQ(census.required(), 1U);
  EXPECT_EQ(census.missing(), listed);
  waits_and_gets(0);
  census.write_off(now);
  census.expect(listed);
  EXPECT_EQ(census.required(), 0U);
}

}  // namespace
}  // namespace redislock::route
