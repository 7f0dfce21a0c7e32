-- Reads, arms or counts down a latch. A request that is sent again is known by its id, also in the next round.
--
--   keys       lock, queue
--   arguments  "read", "arm" or "count_down"; id; count and milliseconds to live, for "arm"
--   reply      {round, count, 1 if this request changed it}

local each = require("lib.each")
local clock = require("lib.clock")
local rounds = require("lib.rounds")
local holds = require("lib.holds")
local waiters = require("lib.waiters")

local OPENED = " opened"

local function arm(key, earlier, id, count, ms)
  local round = earlier and math.max(earlier.round + 1, clock.us) or clock.us
  if earlier then
    redis.call("ZREMRANGEBYSCORE", key, 1, earlier.round - 1)
  end
  local first = earlier and earlier.first or round
  redis.call("ZADD", key, -first, "#first", -round, "#round", -count, "#count", round, id)
  redis.call("PEXPIRE", key, ms)
  return { round, tonumber(count), 1 }
end

return each(4, function(key, queue, action, id, count, ms)
  local latch, refusal = rounds.read(key, holds.kind(key))
  if not latch then
    return action == "arm" and refusal == rounds.missing and arm(key, nil, id, count, ms) or refusal
  end

  local changed = action ~= "read" and redis.call("ZSCORE", key, id)
  if changed then
    clock.keep(key, 0)
    -- Of the count-downs of a round, only the one that opened the latch hears of zero.
    if action == "count_down" then
      latch.count = redis.call("ZSCORE", key, id .. OPENED) and 0 or math.max(latch.count, 1)
    end
  elseif action == "arm" and latch.count == 0 then
    return arm(key, latch, id, count, ms)
  elseif action == "count_down" and latch.count > 0 then
    latch.count, changed = latch.count - 1, true
    redis.call("ZADD", key, -latch.count, "#count", latch.round, id)
    if latch.count == 0 then
      redis.call("ZADD", key, latch.round, id .. OPENED)
      waiters.wake(key, queue)
    end
  end
  return { latch.round, latch.count, changed and 1 or 0 }
end)
