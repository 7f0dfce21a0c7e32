// The servers behind one address, on times that the test chooses.

#include "route/lineage.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>

namespace redislock::route {
namespace {

using Sighting = Lineage::Sighting;

const std::string original = "role:master\r\nrun_id:a\r\nmaster_replid:first\r\nsecond_repl_offset:-1\r\n";

/// A primary that has the data of `original`.
std::string heir(std::string_view more_fields) {
  return fmt::format(
      "role:master\r\nrun_id:b\r\nmaster_replid:second\r\nmaster_replid2:first\r\nsecond_repl_offset:15\r\n{"
      "}",
      more_fields);
}

const std::string promoted = heir("total_net_repl_input_bytes:180\r\n");

class LineageTest : public ::testing::Test {
 protected:
  Sighting see(std::string_view info, Clock::duration after = 1s) {
    now += after;
    return lineage.see(info, now, now);
  }

  bool is_a_promotion(std::string_view info, Clock::duration unseen_for) {
    lineage = {};
    see(original);
    const bool promotion = see(info, unseen_for) == Sighting::successor;
    EXPECT_EQ(lineage.deposed(), promotion ? "first" : "");
    EXPECT_EQ(lineage.incarnation(), promotion ? 1U : 0U);
    return promotion;
  }

  int looks_that_refuse_the_original(Clock::duration spacing) {
    int looks = 0;
    while (looks < 1000 && see(original, spacing) == Sighting::deposed) ++looks;
    return looks;
  }

  Lineage lineage;
  TimePoint now{1000h};
};

TEST_F(LineageTest, TellsAPromotedReplicaFromARestartedPrimary) {
  EXPECT_FALSE(
      is_a_promotion("role:master\r\nrun_id:b\r\nsecond_repl_offset:-1\r\nuptime_in_seconds:99\r\n", 1s));
  EXPECT_FALSE(is_a_promotion(heir("total_net_repl_input_bytes:0\r\nuptime_in_seconds:3\r\n"), 2500ms));
  EXPECT_TRUE(is_a_promotion(heir("uptime_in_seconds:4\r\n"), 2500ms));
  EXPECT_TRUE(is_a_promotion(promoted, 1h));
  EXPECT_TRUE(is_a_promotion(heir("redis_version:6.2.6\r\nuptime_in_seconds:3\r\n"), 1h));
}

TEST_F(LineageTest, NoticesAFailbackThatItDidNotSeeBegin) {
  see(original);
  EXPECT_EQ(see("role:master\r\nrun_id:a\r\nmaster_replid:third\r\nmaster_replid2:second\r\n"),
            Sighting::successor);
  EXPECT_EQ(see(promoted), Sighting::deposed);
}

TEST_F(LineageTest, TakesBackADeposedPrimaryThatItHasSeenAloneForAMinute) {
  see(original);
  see(promoted);
  const unsigned incarnation = lineage.incarnation();
  EXPECT_EQ(looks_that_refuse_the_original(1s), 59);
  EXPECT_EQ(lineage.deposed(), "");
  EXPECT_GT(lineage.incarnation(), incarnation);
}

TEST_F(LineageTest, BeginsThatMinuteAgainAtEachSightOfTheSuccessor) {
  see(promoted);
  for (int look = 0; look < 100; ++look) {
    EXPECT_EQ(see(original, 5s), Sighting::deposed);
    EXPECT_EQ(see(promoted), Sighting::incumbent);
  }
  EXPECT_EQ(lineage.incarnation(), 1U);
}

TEST_F(LineageTest, DoesNotCountTheTimeInWhichItSawNothing) {
  see(promoted);
  EXPECT_EQ(looks_that_refuse_the_original(1h), 11);
}

TEST_F(LineageTest, LearnsNothingFromAReplicaOrARefusal) {
  see(promoted);
  EXPECT_EQ(see("role:slave\r\nrun_id:a\r\nmaster_replid:second\r\n"), Sighting::replica);
  EXPECT_EQ(see("NOPERM this user has no permissions"), Sighting::incumbent);
  EXPECT_EQ(lineage.incarnation(), 1U);
  EXPECT_EQ(lineage.deposed(), "first");
}

}  // namespace
}  // namespace redislock::route
