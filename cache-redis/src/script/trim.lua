-- Removes an entry that is too long, and keeps a hold or a row version. Returns whether a large one
-- stays.
-- KEYS: the slot. ARGV: the maximum length in bytes, and the length that is large.
local slot = read_slot(KEYS[1])
local function is_longer_than(length)
  local next_byte = format_int(slot.offset + length)
  return slot.expiry and redis.call('GETRANGE', slot.key, next_byte, next_byte) ~= ''
end
if is_longer_than(ARGV[1]) then
  slot.expiry = nil
  end_claim(slot)
end
return is_longer_than(ARGV[2]) and 1 or 0
