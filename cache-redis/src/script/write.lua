-- Changes slots and stamps, and then broadcasts if there is a channel.
-- KEYS: the keys to change, and for a broadcast the control hash.
-- ARGV: channel or '', message, nonce, 'clear' or '', then one change for each key:
--   evict | purge | purge-stamp | put-token TOKEN TTL ENTRY | put-before TIME TTL ENTRY
local channel, message, nonce, clear = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local control = channel ~= '' and read_control(KEYS[#KEYS])

local function purge(key)
  local slot = read_slot(key)
  if not slot.expiry then return false end
  slot.kind = '-'
  if slot.purged == 0 then slot.purged = now_us end
  return not failed(write_slot(slot))
end

local function purge_stamp(key)
  local stamp = read_stamp(key, control)
  if not stamp then return false end
  stamp.revision, stamp.purged = stamp.revision + 1, now_us
  return not failed(redis.pcall('SET', key, stamp_text(stamp, control), 'KEEPTTL'))
end

local function put(key, change, guard, ttl, entry)
  if change == 'put-token' and read_slot(key).token ~= guard then return false end
  if change == 'put-before' and now_us >= tonumber(guard) then return false end
  return not failed(redis.pcall('SET', key, entry, 'PX', ttl))
end

-- Every SET comes before any DEL: a full server refuses a SET only until the script's first write.
local stored, evicted = {}, {}
local at = 5
for index = 1, control and #KEYS - 1 or #KEYS do
  local key, change, kept = KEYS[index], ARGV[at], false
  if change == 'purge' then
    kept = purge(key)
  elseif change == 'purge-stamp' then
    kept = purge_stamp(key)
  elseif change ~= 'evict' then
    kept = put(key, change, ARGV[at + 1], ARGV[at + 2], ARGV[at + 3])
    stored[#stored + 1] = kept and 1 or 0
    at = at + 3
  end
  if not kept then evicted[#evicted + 1] = key end
  at = at + 1
end
for first = 1, #evicted, 1000 do
  redis.call('DEL', unpack(evicted, first, math.min(first + 999, #evicted)))
end
if not control then return { stored } end

keep_control(control, nonce)
control.count = control.count + 1
redis.call('HSET', control.key,
  'count', digits(control.count), 'generation', clear ~= '' and nonce or control.generation)
redis.call('PUBLISH', channel, message .. ' ' .. control.epoch .. ' ' .. digits(control.count))

local leases = {}
for holder, expiry in pairs(control.leases) do
  if expiry > now_us then leases[#leases + 1] = { math.min(expiry - now_us, 2 ^ 52), holder } end
end
return { stored, control.epoch, control.count, math.max(now_us - control.born, 0), leases }
