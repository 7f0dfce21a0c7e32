-- The waiting room of a name: a sorted set. Entries are scored with their tickets. "~<client>" is scored with the
-- negated time until which that client's waiters count as alive.

local clock = require("lib.clock")
local tokens = require("lib.tokens")
local holds = require("lib.holds")
local notify = require("lib.notify")

-- Bounds the time of one script. The next waiter is told to ask, and its script goes on from there.
local ADMIT_BUDGET = 50
-- The ticket of a claim with a companion. It goes first, as those behind may be waiting for the companion to end.
local FRONT = "1"

local waiters = {}

local function alive_until(client)
  return -(redis.call("ZSCORE", QUEUE_KEY, "~" .. client) or 0)
end

-- `deadline` is that of the waiter's new hold, or 0 if the waiter should ask again.
local function tell(claim, deadline)
  notify(ARGV[1] .. ":" .. claim.client, tokens.id(claim.token) .. " " .. clock.format(deadline))
end

-- Serves the head of the queue for as long as it can go in. Returns whether anyone is left, and whether that is only
-- for lack of budget.
function waiters.admit()
  local following
  for _ = 1, ADMIT_BUDGET do
    local head
    head, following = unpack(redis.call("ZRANGEBYSCORE", QUEUE_KEY, FRONT, "+inf", "LIMIT", "0", "2"))
    local claim = head and tokens.claim(head)
    local alive = head and alive_until(claim.client) or 0
    local verdict, state
    if alive > clock.ms then
      verdict, state = holds.judge(claim)
      if verdict == "busy" then
        return true
      elseif verdict == "free" then
        -- A grant ends with the waiter's own lease, so any number of dead waiters cost one such lease.
        local ms = math.min(alive - clock.ms, claim.lease)
        holds.grant(state, claim, ms)
        tell(claim, clock.ms + ms)
      else
        tell(claim, 0)
      end
    end
    if not following then
      redis.call("DEL", QUEUE_KEY)
      return false
    end
    redis.call("ZREM", QUEUE_KEY, head)
    if verdict == "free" and claim.form ~= "z" then
      return true
    end
  end
  tell(tokens.claim(following), 0)
  return true, true
end

-- For after a change that must stand even if nobody can be admitted, as in a migrating slot. Polls make up for it.
function waiters.wake()
  return QUEUE_KEY and pcall(waiters.admit)
end

function waiters.refresh(client, ms)
  if redis.call("ZADD", QUEUE_KEY, clock.format(-clock.ms - ms), "~" .. client) == 1 then
    redis.call("ZREMRANGEBYSCORE", QUEUE_KEY, -clock.ms, 0)
  end
end

-- Returns the entry's ticket. Tickets rise, also from one life of the queue to the next.
function waiters.join(entry, claim, ms)
  local ticket = claim.companion and tonumber(FRONT)
    or math.max(clock.us, (redis.call("ZRANGE", QUEUE_KEY, "-1", "-1", "WITHSCORES")[2] or 0) + 1)
  if redis.call("ZADD", QUEUE_KEY, "NX", clock.format(ticket), entry) == 0 then
    ticket = tonumber(redis.call("ZSCORE", QUEUE_KEY, entry))
  end
  waiters.refresh(claim.client, ms)
  redis.call("PEXPIRE", QUEUE_KEY, clock.format(ms))
  return ticket
end

function waiters.leave(entry)
  if redis.call("ZREM", QUEUE_KEY, entry) == 1 then
    waiters.wake()
  end
end

-- The first entry with an ordinary ticket, and that ticket.
function waiters.head()
  local entry, ticket = unpack(redis.call("ZRANGEBYSCORE", QUEUE_KEY, "2", "+inf", "WITHSCORES", "LIMIT", "0", "1"))
  return entry, tonumber(ticket) or 0
end

-- Two readers that both wait to upgrade would wait for each other. Two upgrades of one read hold would not.
function waiters.has_other_upgrader(claim)
  for _, entry in ipairs(redis.call("ZRANGEBYSCORE", QUEUE_KEY, FRONT, FRONT)) do
    local other = tokens.claim(entry)
    if other.companion ~= claim.companion and alive_until(other.client) > clock.ms then
      return true
    end
  end
  return false
end

return waiters
