-- Starting an epoch in the control hash.
local CONTROL_TTL = 7 * 24 * 60 * 60 * 1000

-- A section of INFO, or '' if the server does not serve that to scripts.
local function server_info(section)
  local served, info = pcall(redis.call, 'INFO', section)
  return served and type(info) == 'string' and info or ''
end

local function replication_id(info)
  return info == '' and '' or string.match(info, 'master_replid:(%x+)') or '0'
end

-- Starts a new epoch, and drops all leases. A new generation voids every stamp.
local function begin_epoch(control, nonce, generation)
  for holder in pairs(control.leases) do
    redis.call('HDEL', control.key, 'lease:' .. holder)
  end
  -- Each epoch is born after the last, even if the clock has been set back.
  control.born = math.max(now_us, (control.born or 0) + 1)
  control.epoch, control.generation, control.count = nonce, generation, 0
  control.leases = {}
  redis.call('HSET', control.key, 'epoch', nonce, 'generation', generation, 'count', 0, 'born', format_int(control.born))
end

-- Renews the hash's TTL, and starts an epoch if there is none. PEXPIRE comes first so that the
-- script may then write on a full server: see `script/mod.rs`.
local function ensure_epoch(control, nonce)
  if redis.call('PEXPIRE', control.key, CONTROL_TTL) == 1 and not control.epoch then
    redis.call('DEL', control.key)
  end
  if not control.epoch then
    begin_epoch(control, nonce, nonce)
    redis.call('HSET', control.key, 'primaries', 'self=' .. replication_id(server_info('replication')))
    redis.call('PEXPIRE', control.key, CONTROL_TTL)
  end
end
