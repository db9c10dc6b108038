-- Asks for the claim on a slot. `Intent` in cache-core has the rules.
-- KEYS: the slot. ARGV: kind (L or P), token, ttl, basis, and the fingerprint that the caller saw,
-- if any.
local GRANTED, FOUND, LOADING, WRITING = 0, 1, 2, 3
local kind, token, ttl, basis, seen = unpack(ARGV)
local slot = read_slot(KEYS[1])

if kind == 'L' then
  if slot.expiry and slot.fingerprint ~= seen then
    return { FOUND, entry_of(slot), slot.purged_at }
  end
  local live = slot.kind ~= '-' and slot.deadline > now_ms
  if slot.held_until > 0 or live and slot.kind == 'P' then
    return { WRITING }
  end
  if live and slot.basis == basis and slot.token ~= token then
    if not slot.has_waiters then
      slot.has_waiters = true
      write_prefix(slot)
    end
    return { LOADING, slot.token }
  end
end

-- Callers that waited for a displaced claim now wait for this one, so `has_waiters` is kept.
slot.kind, slot.token, slot.basis, slot.deadline = kind, token, basis, now_ms + ttl
local written = write_slot(slot)
return is_error(written) and written or { GRANTED }
