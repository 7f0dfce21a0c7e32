-- Takes a hold, or a place in the queue. Sent again, it finds its own hold or place.
--
--   keys       lock, queue
--   arguments  entry; milliseconds for which the client's waiters stay alive, or 0 to leave the queue if busy
--   reply      1 granted; 2 the job is done or the latch open; {ticket or 0, server time, next expiry} busy

local each = require("lib.each")
local clock = require("lib.clock")
local tokens = require("lib.tokens")
local holds = require("lib.holds")

local GRANTED, DONE = 1, 2

return each(2, function(entry, waiter_lease)
  local claim = tokens.claim(entry)
  local verdict, state = holds.judge(claim)
  local joins = verdict == "busy" and waiter_lease ~= "0"
  local crowded = QUEUE_KEY and (joins or redis.call("EXISTS", QUEUE_KEY) == 1)

  if verdict == "free" and not crowded then
    holds.take(state, claim, claim.lease)
    return GRANTED
  end

  local waiters = require("lib.waiters")
  local unfinished
  if crowded and verdict == "free" and not claim.companion then
    crowded, unfinished = waiters.admit()
    verdict, state = holds.judge(claim)
    verdict = crowded and verdict == "free" and "busy" or verdict
  elseif crowded and verdict == "busy" and claim.companion and claim.role == "write" then
    verdict = waiters.has_other_upgrader(claim) and { err = "DEADLOCK another reader is waiting to upgrade" }
      or verdict
  end

  if verdict == "free" then
    holds.take(state, claim, claim.lease)
  elseif verdict == "mine" then
    holds.prolong(claim.token, claim.lease, 0)
  elseif verdict == "busy" and QUEUE_KEY and waiter_lease ~= "0" then
    local ticket = waiters.join(entry, claim, tonumber(waiter_lease))
    return { ticket, clock.ms, unfinished and 0 or holds.next_expiry(claim.form) }
  end

  if crowded then
    waiters.leave(entry)
  end
  if verdict == "busy" then
    return { 0, clock.ms, unfinished and 0 or holds.next_expiry(claim.form) }
  end
  return verdict == "done" and DONE or type(verdict) == "table" and verdict or GRANTED
end)
