-- A token is "<uuid> <since> <role> <client> <pid> <host> <label>". Only the UUID says who holds.

local clock = require("lib.clock")

local tokens = {}

function tokens.id(token)
  return string.sub(token, 1, 36)
end

-- Returns the role and the client.
function tokens.origin(token)
  return string.match(token, "^%S+ %d+ (%S+) (%S+)")
end

-- The same token, held since now.
function tokens.restamp(token)
  return tokens.id(token) .. " " .. clock.format(clock.ms) .. string.match(token, "^%S+ %d+(.*)")
end

-- What a contender asks for, from its entry: "<form> <lease> <limit> <token>[\n<companion>]".
function tokens.claim(entry)
  local form, lease, limit, token, companion = string.match(entry, "^(%a) (%d+) (%d+) ([^\n]*)\n?(.*)")
  local role, client = tokens.origin(token)
  return {
    form = form,
    lease = tonumber(lease),
    limit = tonumber(limit),
    token = token,
    role = role,
    client = client,
    companion = companion ~= "" and companion or nil,
  }
end

return tokens
