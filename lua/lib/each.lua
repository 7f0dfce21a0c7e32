-- The calling convention of every script. One call serves any number of requests:
--
--   KEYS  the lock key of each request, then the helper key of each. The helper keys may be left out.
--   ARGV  the stem of the clients' channels, then `arity` arguments for each request.
--
-- The reply has one element for each request, and an error in one leaves the others alone.

return function(arity, serve)
  local count = (#ARGV - 1) / arity
  local replies = {}
  for index = 1, count do
    local last = 1 + index * arity
    local ok, reply = pcall(serve, KEYS[index], KEYS[count + index], unpack(ARGV, last - arity + 1, last))
    replies[index] = (ok or type(reply) == "table") and reply or { err = tostring(reply) }
  end
  return replies
end
