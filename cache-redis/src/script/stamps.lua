-- Returns each stamp, creating those that are missing, and keeps each for at least its ttl.
-- KEYS: the control hash, then the stamps. ARGV: a nonce, then an unused id and a ttl for each stamp.
local control = read_control(KEYS[1])
if not control.epoch then ensure_epoch(control, ARGV[1]) end

-- Extending these comes last: after a PEXPIRE, a full server would accept the SET of every new stamp.
local expiring = {}

local function read_or_create(key, id, ttl)
  local stamp, held_until = read_stamp(key, control)
  if not stamp then
    stamp = { id = id, revision = 0, purged_at = 0, held_until = held_until }
    if is_error(try_call('SET', key, stamp_text(stamp, control), 'PX', ttl)) then return NO_ROOM end
  elseif redis.call('PTTL', key) < tonumber(ttl) then
    expiring[key] = ttl
  end
  return { stamp.revision, stamp.purged_at, stamp.held_until, stamp.id }
end

local answers = {}
for index = 1, #KEYS - 1 do
  answers[index] = read_or_create(KEYS[index + 1], ARGV[2 * index], ARGV[2 * index + 1])
end
for key, ttl in pairs(expiring) do
  redis.call('PEXPIRE', key, ttl)
end
return answers
