-- KEYS: the slot. ARGV: kind, token, ttl, basis, and the fingerprint that the caller saw, if any.
local GRANTED, FOUND, LOADING, WRITING = 0, 1, 2, 3
local kind, token, ttl, basis, seen = unpack(ARGV)
local slot = read_slot(KEYS[1])

if kind == 'L' then
  if slot.expiry and slot.fingerprint ~= seen then
    return { FOUND, entry_of(slot), slot.purged }
  end
  local live = slot.kind ~= '-' and slot.deadline > now
  if slot.held > 0 or live and slot.kind == 'P' then
    return { WRITING }
  end
  if live and slot.basis == basis and slot.token ~= token then
    if not slot.awaited then
      slot.awaited = true
      write_prefix(slot)
    end
    return { LOADING, slot.token }
  end
end

-- Those who waited for a displaced claim now wait for this one, so `awaited` stays.
slot.kind, slot.token, slot.basis, slot.deadline = kind, token, basis, now + ttl
local written = write_slot(slot)
return failed(written) and written or { GRANTED }
