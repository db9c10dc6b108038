-- KEYS: the control hash, then the stamps. ARGV: nonce, ttl, then an unused id for each stamp.
local nonce, ttl = ARGV[1], ARGV[2]
local control = read_control(KEYS[1])
if not control.epoch then keep_control(control, nonce) end

local stamps, short = {}, {}
for index = 2, #KEYS do
  local key = KEYS[index]
  local stamp, held = read_stamp(key, control)
  if not stamp then
    stamp = { id = ARGV[index + 1], revision = 0, purged = 0, held = held }
    redis.call('SET', key, stamp_text(stamp, control), 'PX', ttl)
  elseif redis.call('PTTL', key) < tonumber(ttl) then
    short[#short + 1] = key
  end
  stamps[index - 1] = { stamp.revision, stamp.purged, stamp.held, stamp.id }
end
-- Last, or a full server would go on taking new stamps.
for _, key in ipairs(short) do
  redis.call('PEXPIRE', key, ttl)
end
return stamps
