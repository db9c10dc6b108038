-- The steps that end a load's claim.

-- A claim that is gone has taken its mark along, so it may have had waiters.
local function release(key, token)
  local slot = read_slot(key)
  if slot.token == token then end_claim(slot) end
  if slot.token ~= token or slot.has_waiters then announce(key, token) end
end

function other_steps.release(key, _, _, token)
  release(key, token)
  return 0
end

-- Returns whether it stored, or NO_ROOM.
function growing_steps.fill(key, claim, _, ttl, entry, version)
  local slot, token = read_slot(key), token_in(claim)
  local is_recent = accept_version(slot, version, ttl)
  if slot.token ~= token then
    announce(key, token, 'refused', is_recent and entry)
    return 0
  end
  local stored = is_recent and store(slot, version, ttl, entry)
  if not stored or is_error(stored) then
    later(function() release(key, token) end)
    return stored and NO_ROOM or 0
  end
  if slot.has_waiters then announce(key, token, 'stored', entry) end
  return 1
end

growing_steps.fill_row = growing_steps.fill

