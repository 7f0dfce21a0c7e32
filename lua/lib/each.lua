-- The calling convention of every script. One call serves any number of requests:
--
--   KEYS  the lock key of each request, then the helper key of each. The helper keys may be left out.
--   ARGV  the stem of the clients' channels, then `arity` arguments for each request.
--
-- The reply has one element for each request, and an error in one leaves the others alone.
--
-- Some proxies read a script, and insist on a literal `KEYS[n]` in each command. So the keys of the request that is
-- being served move to the front. The build writes `KEYS[1]` for LOCK_KEY, and `KEYS[2]` for QUEUE_KEY and COUNTER_KEY.

local function each(arity, serve)
  local count = (#ARGV - 1) / arity
  local keys, replies = { unpack(KEYS) }, {}
  for index = 1, count do
    KEYS[1], KEYS[2] = keys[index], keys[count + index]
    local last = 1 + index * arity
    local ok, reply = pcall(serve, unpack(ARGV, last - arity + 1, last))
    replies[index] = (ok or type(reply) == "table") and reply or { err = tostring(reply) }
  end
  return replies
end

return each
