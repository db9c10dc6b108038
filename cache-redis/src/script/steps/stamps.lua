-- The steps on stamps.

local function get_control()
  control = control or read_control(KEYS[#KEYS])
  return control
end

-- Many requests of one run may ask for the same stamp.
local stamps_read = {}

-- Returns the stamp, or creates it with the unused `id`. It then lasts for at least `ttl`.
function growing_steps.stamp(key, _, _, id, ttl)
  local earlier = stamps_read[key]
  if earlier and earlier.ttl == ttl then return earlier end
  if not get_control().epoch then ensure_epoch(control, ARGV[3]) end
  local stamp, held_until = read_stamp(key, control)
  if not stamp then
    stamp = { id = id, revision = 0, purged_at = 0, held_until = held_until }
    if is_error(try_call('SET', key, stamp_text(stamp, control), 'PX', ttl)) then return NO_ROOM end
  else
    later(function()
      if redis.call('PTTL', key) < tonumber(ttl) then redis.call('PEXPIRE', key, ttl) end
    end)
  end
  stamps_read[key] = { stamp.revision, stamp.purged_at, stamp.held_until, stamp.id, ttl = ttl }
  return stamps_read[key]
end

function other_steps.evict_stamp(key, _, _, hold)
  local _, held_until = read_stamp(key, get_control())
  if hold ~= '0' then held_until = math.max(held_until, now_ms + hold) end
  if held_until + LINGER > now_ms then
    -- As in `end_claim`.
    local ttl = format_int(held_until + LINGER - now_ms)
    redis.call('PEXPIRE', key, ttl)
    redis.call('SET', key, '- - 0 0 ' .. format_int(held_until), 'PX', ttl)
  else
    redis.call('DEL', key)
  end
  return 0
end

function growing_steps.purge_stamp(key)
  local stamp = read_stamp(key, get_control())
  if stamp then stamp.revision, stamp.purged_at = stamp.revision + 1, now_us end
  if not stamp or is_error(try_call('SET', key, stamp_text(stamp, control), 'KEEPTTL')) then
    later(function() other_steps.evict_stamp(key, nil, nil, '0') end)
  end
  return 0
end

