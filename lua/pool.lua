-- Reads a semaphore, after changing its limit if a new one is given.
--
--   keys       lock, queue
--   arguments  the limit that the client declares; the new limit, or 0
--   reply      {limit, permits in use, 1 if some of those may have expired and the caller should ask again}

local each = require("lib.each")
local shares = require("lib.shares")
local holds = require("lib.holds")
local waiters = require("lib.waiters")

return each(2, function(key, queue, declared, new_limit)
  declared, new_limit = tonumber(declared), tonumber(new_limit)
  local kind = holds.kind(key)
  local state, stale = shares.empty(declared), false
  if kind ~= "none" then
    state = kind == "zset" and shares.read(key)
    local refusal = shares.refusal(key, state, declared)
    if refusal then
      return refusal
    end
    stale = shares.prune(key, state)
  end
  if new_limit > 0 then
    shares.resize(key, state, new_limit)
    waiters.wake(key, queue)
    state = shares.read(key)
  end
  return { state.limit, state.used, stale and 1 or 0 }
end)
