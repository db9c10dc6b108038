-- Returns each stamp, creating those that are missing, and keeps them for at least the ttl.
-- KEYS: the control hash, then the stamps. ARGV: nonce, ttl, then an unused id for each stamp.
local nonce, ttl = ARGV[1], ARGV[2]
local control = read_control(KEYS[1])
if not control.epoch then ensure_epoch(control, nonce) end

local stamps, expiring = {}, {}
for index = 2, #KEYS do
  local key = KEYS[index]
  local stamp, held_until = read_stamp(key, control)
  if not stamp then
    stamp = { id = ARGV[index + 1], revision = 0, purged_at = 0, held_until = held_until }
    redis.call('SET', key, stamp_text(stamp, control), 'PX', ttl)
  elseif redis.call('PTTL', key) < tonumber(ttl) then
    expiring[#expiring + 1] = key
  end
  stamps[index - 1] = { stamp.revision, stamp.purged_at, stamp.held_until, stamp.id }
end
-- These come last: after a PEXPIRE, a full server would accept the SET of every new stamp above.
for _, key in ipairs(expiring) do
  redis.call('PEXPIRE', key, ttl)
end
return stamps
