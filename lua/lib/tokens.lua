-- A token is "<uuid> <since> <role> <client> <pid> <host> <label>". Only the UUID says who holds.

local clock = require("lib.clock")

-- Where the part behind the UUID starts.
local SINCE = 38

local tokens = {}

function tokens.id(token)
  return string.sub(token, 1, SINCE - 2)
end

-- Returns the role and the client.
function tokens.origin(token)
  return string.match(token, "^%d+ (%S+) (%S+)", SINCE)
end

-- The same token, held since now.
function tokens.restamp(token)
  return tokens.id(token) .. " " .. clock.format(clock.ms) .. string.sub(token, (string.find(token, " ", SINCE, true)))
end

-- What a contender asks for, from its entry: "<form> <lease> <limit> <token>[\n<permits kept> <companion>]".
function tokens.claim(entry)
  local form, lease, limit, start = string.match(entry, "^(%a) (%d+) (%d+) ()")
  local line_end = string.find(entry, "\n", start, true)
  local token = string.sub(entry, start, (line_end or 0) - 1)
  local claim = { form = form, lease = tonumber(lease), limit = tonumber(limit), token = token, role = "", client = "" }
  claim.role, claim.client = tokens.origin(token)
  if line_end then
    claim.kept, claim.companion = string.match(entry, "^(%d+) (.*)", line_end + 1)
  end
  return claim
end

return tokens
