-- Ends a claim, with a fill or without. Returns whether the token was still there.
-- KEYS: the slot. ARGV: token, channel, message for those who wait, and for a fill: ttl, entry.
local token, channel, message, ttl, entry = unpack(ARGV)
local slot = read_slot(KEYS[1])
if slot.token ~= token then return 0 end

local filled = entry and redis.pcall('SET', slot.key, entry, 'PX', ttl)
if not filled or failed(filled) then
  slot.kind = '-'
  if slot.expiry then
    -- PEXPIRE first, so that a full server takes the SET, which only frees memory.
    redis.call('PEXPIRE', slot.key, ttl_of(slot))
    write_slot(slot)
  else
    redis.call('DEL', slot.key)
  end
end
if slot.awaited then redis.call('PUBLISH', channel, message) end
return failed(filled) and filled or 1
