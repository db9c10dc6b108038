-- KEYS: the slot. ARGV: token, ttl.
local slot = read_slot(KEYS[1])
if slot.token == ARGV[1] then
  slot.deadline = now + ARGV[2]
  write_prefix(slot)
end
return 0
