-- Keeps an entry for at least another ttl.
-- KEYS: the slot. ARGV: ttl.
local slot = read_slot(KEYS[1])
if slot.expiry and slot.expiry < now_ms + ARGV[1] then
  slot.expiry = now_ms + ARGV[1]
  if slot.version then slot.version_expiry = slot.expiry end
  if slot.offset > 0 then
    write_prefix(slot)
  else
    redis.call('PEXPIRE', slot.key, ttl_of(slot))
  end
end
return 0
