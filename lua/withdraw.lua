-- Takes back all that a contender may have got: its place in the queue, or a hold.
--
--   keys       lock, queue
--   arguments  entry
--   reply      1

local each = require("lib.each")
local tokens = require("lib.tokens")
local holds = require("lib.holds")
local waiters = require("lib.waiters")

return each(1, function(key, queue, entry)
  holds.remove(key, tokens.claim(entry).token)
  if queue then
    redis.call("ZREM", queue, entry)
    waiters.wake(key, queue)
  end
  return 1
end)
