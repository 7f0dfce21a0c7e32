-- Ends a hold if it is the caller's, and passes the lock on.
--
--   keys       lock, queue
--   arguments  token; its UUID is enough, unless the key is a sorted set
--   reply      1 released; 0 not held

-- Plain locks that nobody waits for take three commands in all, however many they are.
local count = #ARGV - 1
local values = redis.call("MGET", unpack(KEYS, 1, count))
local plain = true
for index = 1, count do
  plain = plain and values[index] and string.find(values[index], ARGV[index + 1], 1, true) == 1
end
if plain and (#KEYS == count or redis.call("EXISTS", unpack(KEYS, count + 1)) == 0) then
  redis.call("DEL", unpack(KEYS, 1, count))
  return 1
end

local each = require("lib.each")
local holds = require("lib.holds")

return each(1, function(key, queue, token)
  local held = holds.remove(key, token)
  if queue and redis.pcall("EXISTS", queue) == 1 then
    require("lib.waiters").wake(key, queue)
  end
  return held and 1 or 0
end)
