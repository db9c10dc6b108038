-- Removes an entry that is too long, and keeps a hold or a row version.
-- KEYS: the slot. ARGV: the maximum length in bytes.
local slot = read_slot(KEYS[1])
local first_excess_byte = format_int(slot.offset + ARGV[1])
if slot.expiry and redis.call('GETRANGE', slot.key, first_excess_byte, first_excess_byte) ~= '' then
  slot.expiry = nil
  end_claim(slot)
end
return 0
