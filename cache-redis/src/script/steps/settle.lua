-- The steps that end a load's claim, and tell those who may wait for it. format/message.rs reads
-- the messages.
local LONGEST_HANDOVER = 8192

local function announce(key, token, outcome, entry)
  local name = string.match(key, ':(.*)')
  if entry and #entry <= math.min(LONGEST_HANDOVER, handover_budget) then
    handover_budget = handover_budget - #entry
    redis.call('PUBLISH', channel, '1 loaded ' .. name .. ' ' .. token .. ' ' .. outcome .. ' ' .. entry)
  else
    redis.call('PUBLISH', channel, '1 settled ' .. name)
  end
end

-- A claim that is gone has taken its mark along, so it may have had waiters.
function other_steps.release(key, _, token)
  local slot = read_slot(key)
  if slot.token == token then end_claim(slot) end
  if slot.token ~= token or slot.has_waiters then announce(key, token) end
  return 0
end

-- Returns whether it stored, or NO_ROOM.
function growing_steps.fill(key, content, claim, version, ttl, entry)
  if version == '' and replace_claim(key, content, claim, ttl, entry) then return 1 end
  local slot, token = read_slot(key), token_in(claim)
  local is_recent = accept_version(slot, version, ttl)
  if slot.token ~= token then
    later(function() announce(key, token, 'refused', is_recent and entry) end)
    return 0
  end
  local stored = is_recent and store(slot, version, ttl, entry)
  if not stored or is_error(stored) then
    later(function() other_steps.release(key, nil, token) end)
    return stored and NO_ROOM or 0
  end
  if slot.has_waiters then later(function() announce(key, token, 'stored', entry) end) end
  return 1
end

