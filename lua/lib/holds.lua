-- Holds of every form: the rule that admits a claim, and the ways to start, prolong and end a hold.
-- Most calls need no sorted set, so its libraries are required only where they are used.

local clock = require("lib.clock")
local tokens = require("lib.tokens")

local holds = {}

holds.done_mark = "done "

function holds.kind()
  return redis.call("TYPE", LOCK_KEY).ok
end

-- The token in a string, or in a hash of one owner and its count. Nil for anything else.
function holds.sole_holder(kind)
  if kind == "string" then
    return redis.call("GET", LOCK_KEY)
  end
  if kind == "hash" and redis.call("HLEN", LOCK_KEY) == 1 then
    local owner, count = unpack(redis.call("HGETALL", LOCK_KEY))
    local is_lock = string.find(count, "^%d+$")
      and (string.find(owner, "^%x+%-%x+%-") or redis.call("PTTL", LOCK_KEY) >= 0)
    return is_lock and owner or nil
  end
end

local function own_token(kind, token)
  local holder = holds.sole_holder(kind)
  return holder and tokens.id(holder) == tokens.id(token) and holder
end

-- Returns "free" (with what `take` needs), "mine", "busy", "done" or an error.
function holds.judge(claim)
  local kind = holds.kind()
  if claim.form == "l" then
    return require("lib.rounds").judge(kind, claim.limit)
  elseif claim.form == "z" and (kind == "none" or kind == "zset") then
    local shares = require("lib.shares")
    return shares.judge(kind == "none" and shares.empty(claim.limit) or shares.read(), claim)
  elseif kind == "none" then
    return "free"
  end

  local holder = holds.sole_holder(kind)
  if not holder then
    local use = kind == "zset" and "a read/write lock, a semaphore, a latch or other data" or "data (a " .. kind .. ")"
    return { err = "WRONGTYPE the name is in use for " .. use }
  elseif tokens.id(holder) == tokens.id(claim.token) then
    return "mine"
  end
  return claim.form == "o" and string.find(holder, holds.done_mark, 1, true) == 1 and "done" or "busy"
end

function holds.take(state, claim, ms)
  if claim.form == "z" then
    require("lib.shares").take(state, claim.token, ms)
  elseif claim.form == "h" then
    redis.call("HSET", LOCK_KEY, claim.token, 1)
    redis.call("PEXPIRE", LOCK_KEY, clock.format(ms))
  else
    redis.call("SET", LOCK_KEY, claim.token, "PX", clock.format(ms))
  end
end

-- As `take`, for a claim that has waited: the hold counts from now, not from when the token was made.
function holds.grant(state, claim, ms)
  if claim.form == "z" then
    require("lib.shares").restamp(claim.token)
  else
    claim.token = tokens.restamp(claim.token)
  end
  holds.take(state, claim, ms)
end

-- Returns whether `token` holds. If so, and `ms` is positive, it does for at least that long.
function holds.prolong(token, ms, depth)
  local kind = holds.kind()
  if kind == "zset" then
    return require("lib.shares").prolong(token, ms)
  end
  local holder = own_token(kind, token)
  if holder and (ms > 0 or depth > 0) then
    clock.keep(ms)
  end
  if holder and kind == "hash" and depth > 0 then
    redis.call("HSET", LOCK_KEY, holder, depth)
  end
  return holder
end

-- Returns whether `token` held. The key is not touched after its deletion, which a migrating slot forbids.
function holds.remove(token)
  local kind = holds.kind()
  if kind == "zset" then
    return require("lib.shares").remove(token)
  end
  return own_token(kind, token) and redis.call("DEL", LOCK_KEY) == 1
end

-- Milliseconds until an expiry may let `form` in; -1 if none will.
function holds.next_expiry(form)
  local ms = form == "z" and holds.kind() == "zset" and require("lib.shares").first_expiry()
    or redis.call("PTTL", LOCK_KEY)
  return ms == -2 and 0 or ms
end

return holds
