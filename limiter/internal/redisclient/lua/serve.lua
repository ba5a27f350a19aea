-- Serves the remaining requests of batch.lua. The reply becomes a list: that file's
-- string, then an item for each request that was not simply admitted. An item is
-- the index of its first key, its error or '', its records as it found them, from
-- which Go computes the result, and the extension's list, if any.
local reply, plan = { '' }, {}
for i = 1, #remaining, 2 do
  if plan.data ~= remaining[i] then
    plan = parsePlan(remaining[i])
  end
  local base = remaining[i + 1]
  local stored = { unpack(slots, base + 1, base + #plan) }
  for k = 1, #plan do
    local key = KEYS[base + k]
    if changed[key] ~= nil then
      stored[k] = call('MGET', key)[1] -- unlike GET, MGET reads a key of the wrong type as missing
    end
    changed[key] = false
  end
  local ok, result, extra = pcall(applyRequest, plan, base, stored) -- a corrupt record must not fail other requests
  if not (ok and result) then
    for k = 1, #plan do
      slots[base + k] = ''
    end
    reply[#reply + 1] = { base, ok and '' or type(result) == 'table' and result.err or tostring(result), stored, extra }
  end
end
reply[1] = table.concat(slots)
return reply[2] and reply or reply[1]
