-- Ends a claim, with a fill or without. Returns whether it stored.
-- KEYS: the slot. ARGV: token, channel, message for those who wait, and for a fill: version, ttl, entry.
local token, channel, message, version, ttl, entry = unpack(ARGV)
local slot = read_slot(KEYS[1])
if slot.token ~= token then return 0 end

local filled = entry and accept_version(slot, version, ttl) and store(slot, version, ttl, entry)
if is_error(filled) then
  -- There was no room. Read the slot again, so that the old entry does not get the new row version
  -- that `accept_version` has set.
  end_claim(read_slot(slot.key))
elseif not filled then
  end_claim(slot)
end
if slot.has_waiters then redis.call('PUBLISH', channel, message) end
return is_error(filled) and filled or (filled and 1 or 0)
