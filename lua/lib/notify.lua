-- Publishes without failing, since a user may have no channels. In a cluster the stem of the channels ends with
-- a hash tag, and from Redis 7, which is when scripts were told the version, the message stays on its shard.

local function notify(channel, message)
  if string.sub(ARGV[1], -1) == "}" and redis.REDIS_VERSION_NUM then
    redis.pcall("SPUBLISH", channel, message)
  else
    redis.pcall("PUBLISH", channel, message)
  end
end

return notify
