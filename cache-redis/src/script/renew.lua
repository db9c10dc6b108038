-- Extends a claim, if the token still holds it.
-- KEYS: the slot. ARGV: token, ttl.
local slot = read_slot(KEYS[1])
if slot.token == ARGV[1] then
  slot.deadline = now_ms + ARGV[2]
  write_prefix(slot)
end
return 0
