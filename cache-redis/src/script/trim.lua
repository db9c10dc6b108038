-- Removes an entry that is too long, and keeps a hold or a row version. KEYS: the slot. ARGV: the most bytes.
local slot = read_slot(KEYS[1])
local past = digits(slot.offset + ARGV[1])
if slot.expiry and redis.call('GETRANGE', slot.key, past, past) ~= '' then
  slot.expiry = nil
  end_claim(slot)
end
return 0
