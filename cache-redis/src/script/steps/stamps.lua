-- The steps on stamps, and on the control hash.

-- A stamp is "generation id revision purged_at held_until". Returns the stamp, or nil if it is
-- missing or of another generation, and then the end of its hold, which applies in any generation.
local function read_stamp(key, control)
  local text = try_call('GET', key)
  if type(text) ~= 'string' then return nil, 0 end
  local generation, id, revision, purged_at, held_until = string.match(text, '^(%S+) (%S+) (%d+) (%d+) (%d+)$')
  if not id or #held_until > 13 then return nil, 0 end
  held_until = tonumber(held_until)
  local is_current = generation == control.generation and as_id(id)
  if is_current and tonumber(revision) < 2 ^ 32 and #purged_at <= 16 then
    return {
      id = id, revision = tonumber(revision), purged_at = tonumber(purged_at), held_until = held_until
    }, held_until
  end
  return nil, held_until
end

local function stamp_text(stamp, control)
  local numbers = { format_int(stamp.revision), format_int(stamp.purged_at), format_int(stamp.held_until) }
  return control.generation .. ' ' .. stamp.id .. ' ' .. table.concat(numbers, ' ')
end

local control
local function get_control()
  control = control or read_control(KEYS[#KEYS])
  return control
end

-- For a broadcast that cannot write to the control hash as it is.
function other_steps.ensure_epoch()
  ensure_epoch(get_control(), string.sub(ARGV[3], 1, 16))
end

-- Many requests of one run may ask for the same stamp.
local stamps_read = {}

-- Returns the stamp, or creates it with the unused `id`. It then lasts for at least `ttl`.
function growing_steps.stamp(key, _, _, id, ttl)
  local earlier = stamps_read[key]
  if earlier and earlier.ttl == ttl then return earlier end
  if not get_control().epoch then other_steps.ensure_epoch() end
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

