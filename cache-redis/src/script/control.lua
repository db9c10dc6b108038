-- The control hash: epoch, count, born, generation, primaries, retired, and lease:<instance>.
-- The leases live here so that they cannot be lost without the epoch.
local CONTROL_TTL = 7 * 24 * 60 * 60 * 1000
local ID = string.rep('%x', 16)

-- `epoch` is nil if the hash is missing, or is not ours.
local function read_control(key)
  local fields, leases = {}, {}
  local reply = redis.pcall('HGETALL', key)
  for index = 1, #reply, 2 do
    local holder = string.match(reply[index], '^lease:(' .. ID .. ')$')
    if holder then
      leases[holder] = tonumber(reply[index + 1]) or 0
    else
      fields[reply[index]] = reply[index + 1]
    end
  end
  local function field(name, form)
    return string.match(fields[name] or '', '^' .. form .. '$')
  end
  local epoch, generation = field('epoch', ID), field('generation', ID)
  local count, born = tonumber(field('count', '%d+') or ''), tonumber(field('born', '%d+') or '')
  if not (epoch and generation and count and born) or count > 2 ^ 52 then
    return { key = key, leases = {}, primaries = '', retired = '' }
  end
  return {
    key = key, epoch = epoch, generation = generation, count = count, born = born, leases = leases,
    primaries = fields.primaries or '', retired = fields.retired or '',
  }
end

local function replication_id()
  local info = redis.call('INFO', 'replication')
  return string.match(info, 'master_replid:(%x+)') or '0'
end

local function begin_epoch(control, nonce)
  for holder in pairs(control.leases) do
    redis.call('HDEL', control.key, 'lease:' .. holder)
  end
  control.epoch, control.generation, control.count, control.born = nonce, nonce, 0, now_us
  control.leases = {}
  redis.call('HSET', control.key,
    'epoch', nonce, 'generation', nonce, 'count', 0, 'born', digits(now_us), 'primaries', control.primaries)
end

-- Makes sure of an epoch. After this a script may write on a full server.
local function keep_control(control, nonce)
  if redis.call('PEXPIRE', control.key, CONTROL_TTL) == 1 and not control.epoch then
    redis.call('DEL', control.key)
  end
  if not control.epoch then
    control.primaries = 'self=' .. replication_id()
    begin_epoch(control, nonce)
    redis.call('PEXPIRE', control.key, CONTROL_TTL)
  end
end

-- A stamp is "generation id revision purged held". One of another generation counts as missing,
-- but its hold still counts, and is the second result.
local function read_stamp(key, control)
  local text = redis.pcall('GET', key)
  if type(text) ~= 'string' then return nil, 0 end
  local generation, id, revision, purged, held = string.match(text, '^(%S+) (%S+) (%d+) (%d+) (%d+)$')
  if not id or #held > 13 then return nil, 0 end
  held = tonumber(held)
  local ours = generation == control.generation and string.match(id, '^' .. ID .. '$')
  if ours and tonumber(revision) < 2 ^ 32 and #purged <= 16 then
    return { id = id, revision = tonumber(revision), purged = tonumber(purged), held = held }, held
  end
  return nil, held
end

local function stamp_text(stamp, control)
  local numbers = { digits(stamp.revision), digits(stamp.purged), digits(stamp.held) }
  return control.generation .. ' ' .. stamp.id .. ' ' .. table.concat(numbers, ' ')
end

