-- Publishes without failing, since a user may have no channels. In a cluster the stem of the channels ends with
-- a hash tag, and from Redis 7, which is when scripts were told the version, the message stays on its shard.

local verb = string.sub(ARGV[1], -1) == "}" and redis.REDIS_VERSION_NUM and "SPUBLISH" or "PUBLISH"

return function(channel, message)
  redis.pcall(verb, channel, message)
end
