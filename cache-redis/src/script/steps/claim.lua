-- The steps that ask for a slot's claim. `Intent` in cache-core has the rules. Each is given the
-- claim as it would stand alone in a slot.
function growing_steps.load(key, claim, key_ttl, seen)
  local slot = read_slot(key)
  local kind, token, basis = string.sub(claim, 3, 3), token_in(claim), string.sub(claim, 21)
  if kind == 'L' then
    if slot.expiry and slot.fingerprint ~= seen then
      return { FOUND, entry_of(slot), slot.purged_at }
    end
    local live = slot.kind ~= '-' and slot.deadline > now_ms
    if slot.held_until > 0 or live and slot.kind == 'P' then return WRITING end
    if live and slot.basis == basis and slot.token ~= token then
      -- If a full server refuses the mark, the waiter finds out by polling.
      if not slot.has_waiters then try_call('SETRANGE', key, '3', 'w') end
      return { LOADING, slot.token }
    end
  end
  slot.kind, slot.token, slot.basis, slot.deadline = kind, token, basis, now_ms + key_ttl - LINGER
  local is_alone = not slot.expiry and not survives_evict(slot)
  local reply = is_alone and try_call('SET', key, claim, 'PX', key_ttl) or write_slot(slot)
  return is_error(reply) and NO_ROOM or GRANTED
end

growing_steps.reload, growing_steps.begin_put = growing_steps.load, growing_steps.load

-- Returns the first bytes of a slot, or '' for a key that is missing or of another type.
function growing_steps.read_start(key, _, _, last_byte)
  local start = try_call('GETRANGE', key, '0', last_byte)
  return is_error(start) and '' or start
end

