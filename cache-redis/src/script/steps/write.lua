-- The steps of a write on slots, and its broadcast.
local function evict(slot)
  slot.expiry, slot.purged_at = nil, 0
  end_claim(slot)
end

-- The keys of `evict` steps, which one DEL removes.
local to_delete = {}

function other_steps.evict(key)
  -- Only a slot with a prefix can have something that survives.
  if try_call('GETRANGE', key, '0', '1') == PREFIXED then evict(read_slot(key)) else to_delete[#to_delete + 1] = key end
  return 0
end

function other_steps.hold_off(key, _, hold)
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
    if is_claimed then later(function() other_steps.release(key, nil, token) end) end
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

function growing_steps.put(key, content, claim, version, ttl, entry)
  if version == '' and replace_claim(key, content, claim, ttl, entry) then return 1 end
  return put_in_any_slot(key, token_in(claim), nil, version, ttl, entry)
end

function growing_steps.put_before(key, _, deadline, version, ttl, entry)
  return put_in_any_slot(key, nil, deadline, version, ttl, entry)
end

-- Numbers and publishes the message, and returns the receipt.
local function broadcast()
  ensure_epoch(get_control(), nonce)
  local count = format_int(control.count + 1)
  redis.call('HSET', control.key, 'count', count, 'generation', clear ~= '' and nonce or control.generation)
  redis.call('PUBLISH', channel, message .. ' ' .. control.epoch .. ' ' .. count)

  local leases = {}
  for holder, it in pairs(control.leases) do
    if it.expiry > now_us then leases[#leases + 1] = { math.min(it.expiry - now_us, 2 ^ 52), holder, it.scope } end
  end
  return { control.epoch, control.count + 1, math.max(now_us - control.born, 0), leases }
end

