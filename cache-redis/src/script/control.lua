-- The control hash has a namespace's epoch, count (of broadcasts), born (when the epoch began),
-- generation (of its stamps), the fields of `topology/failover/record.rs`, and lease:<instance>,
-- which is "expiry.scope". The leases are in the same key so that Redis cannot lose them and keep the epoch.
local CONTROL_TTL = 7 * 24 * 60 * 60 * 1000

local function as_id(text)
  return text and #text == 16 and string.match(text, '^%x+$') or nil
end

local function as_count(text)
  return text and string.find(text, '^%d+$') and tonumber(text)
end

-- In the result, `epoch` is nil if the hash is missing or malformed.
local function read_control(key)
  local fields, leases = {}, {}
  local reply = try_call('HGETALL', key)
  for index = 1, #reply, 2 do
    local holder = #reply[index] == 22 and string.match(reply[index], '^lease:(%x+)$')
    if holder then
      local expiry, scope = string.match(reply[index + 1], '^(%d*)%.?(%d*)')
      leases[holder] = { expiry = tonumber(expiry) or 0, scope = scope }
    else
      fields[reply[index]] = reply[index + 1]
    end
  end
  local epoch, generation = as_id(fields.epoch), as_id(fields.generation)
  local count, born = as_count(fields.count), as_count(fields.born)
  if not (epoch and generation and count and born) or count > 2 ^ 52 then
    return { key = key, leases = {}, fields = {} }
  end
  return {
    key = key, epoch = epoch, generation = generation, count = count, born = born, leases = leases, fields = fields
  }
end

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
