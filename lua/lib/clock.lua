-- The server's time, read once, so that a script sees one moment.

local clock = {}

local time = redis.call("TIME")
clock.us = time[1] * 1000000 + time[2]
clock.ms = math.floor(clock.us / 1000)

-- Lua would write a large or round number with an exponent, which Redis does not take for an integer.
function clock.format(number)
  return string.format("%d", number)
end

-- Makes the lock key last for at least `ms`. It always writes, so that a WAIT behind the script proves something,
-- and it is a write that a full server allows.
function clock.keep(ms)
  local left = redis.call("PTTL", LOCK_KEY)
  if ms > 0 or left >= 0 then
    redis.call("PEXPIRE", LOCK_KEY, clock.format(math.max(ms, left, 1)))
  end
end

return clock
