-- The sorted set of a latch. "#first", "#last", "#round" and "#count" are scored with their negated values. The id
-- of each request that changed the latch is scored with its round.

local rounds = {}

rounds.missing = { err = "NOLATCH the latch was never armed, has expired or was deleted" }

-- Returns {first, last, round, count}, or nil and an error.
function rounds.read(kind)
  if kind == "none" then
    return nil, rounds.missing
  end
  local scores = kind == "zset" and redis.call("ZMSCORE", LOCK_KEY, "#first", "#last", "#round", "#count")
  if not (scores and scores[1]) then
    return nil, { err = "WRONGTYPE the key is not a latch" }
  end
  return { first = -scores[1], last = -scores[2], round = -scores[3], count = -scores[4] }
end

-- A round from before the first belongs to a latch that was deleted, and so has not opened.
function rounds.judge(kind, round)
  local latch, refusal = rounds.read(kind)
  if not latch or round < latch.first or round > latch.round then
    return refusal or rounds.missing
  end
  return (round < latch.round or latch.count == 0) and "done" or "busy"
end

return rounds
