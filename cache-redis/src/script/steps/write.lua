-- The steps of a write on slots.
local function evict(slot)
  slot.expiry, slot.purged_at = nil, 0
  end_claim(slot)
end

function other_steps.evict(key)
  evict(read_slot(key))
  return 0
end

function other_steps.hold_off(key, _, _, hold)
  local slot = read_slot(key)
  slot.held_until = math.max(slot.held_until, now_ms + hold)
  evict(slot)
  return 0
end

-- Marks the entry stale and drops the claim. Evicts if there is no entry, or no room for the prefix.
function growing_steps.purge(key)
  local slot = read_slot(key)
  slot.kind = '-'
  if slot.purged_at == 0 then slot.purged_at = now_us end
  if not slot.expiry or is_error(write_slot(slot)) then later(function() evict(read_slot(key)) end) end
  return 0
end

-- Returns whether it stored. It has either the `token` of a claim or a `deadline`.
local function put_in_any_slot(key, token, deadline, version, ttl, entry)
  local slot = read_slot(key)
  local is_claimed = token and slot.token == token
  if not accept_version(slot, version, ttl) then
    if is_claimed then later(function() release(key, token) end) end
    return 0
  end
  local is_guarded = is_claimed or deadline and now_us < tonumber(deadline)
  if is_guarded and not is_error(store(slot, version, ttl, entry)) then return 1 end
  later(function()
    slot = read_slot(key)
    accept_version(slot, version, ttl)
    evict(slot)
  end)
  return 0
end

function growing_steps.put(key, claim, _, ttl, entry, version)
  return put_in_any_slot(key, token_in(claim), nil, version, ttl, entry)
end

growing_steps.put_row = growing_steps.put

function growing_steps.put_before(key, _, _, ttl, entry, version, deadline)
  return put_in_any_slot(key, nil, deadline, version, ttl, entry)
end

