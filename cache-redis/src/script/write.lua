-- Changes slots and stamps, and then broadcasts if there is a channel.
-- KEYS: the keys to change, and for a broadcast the control hash.
-- ARGV: channel or '', message, nonce, 'clear' or '', then one change for each key:
--   evict HOLD | evict-stamp HOLD | purge | purge-stamp
--   put-token TOKEN VERSION TTL ENTRY | put-before TIME VERSION TTL ENTRY
local channel, message, nonce, clear = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local control = channel ~= '' and read_control(KEYS[#KEYS])

-- Evicts come last, since a full server refuses a SET only until the script's first write.
local evicted, fenced_slots, held_stamps = {}, {}, {}

local function evict(slot, hold)
  evicted[#evicted + 1] = slot.key
  slot.kind, slot.expiry, slot.purged = '-', nil, 0
  if hold > 0 then slot.held = math.max(slot.held, now + hold) end
  if is_fenced(slot) then fenced_slots[#fenced_slots + 1] = slot end
end

local function evict_stamp(key, hold)
  evicted[#evicted + 1] = key
  local _, held = read_stamp(key, control)
  if hold > 0 then held = math.max(held, now + hold) end
  if held + LINGER > now then held_stamps[key] = held end
end

local function purge(slot)
  slot.kind = '-'
  if slot.purged == 0 then slot.purged = now_us end
  if not slot.expiry or failed(write_slot(slot)) then evict(slot, 0) end
end

local function purge_stamp(key)
  local stamp = read_stamp(key, control)
  if stamp then stamp.revision, stamp.purged = stamp.revision + 1, now_us end
  if not stamp or failed(redis.pcall('SET', key, stamp_text(stamp, control), 'KEEPTTL')) then
    evict_stamp(key, 0)
  end
end

local outdated = {}
local function put(slot, change, guard, version, ttl, entry)
  local claimed = change == 'put-token' and slot.token == guard
  if not admits(slot, version, ttl) then
    if claimed then outdated[#outdated + 1] = slot end
    return 0
  end
  local guarded = claimed or change == 'put-before' and now_us < tonumber(guard)
  if guarded and not failed(store(slot, version, ttl, entry)) then return 1 end
  evict(slot, 0)
  return 0
end

local stored, at = {}, 5
for index = 1, control and #KEYS - 1 or #KEYS do
  local key, change = KEYS[index], ARGV[at]
  if change == 'evict' then
    evict(read_slot(key), tonumber(ARGV[at + 1]))
    at = at + 1
  elseif change == 'evict-stamp' then
    evict_stamp(key, tonumber(ARGV[at + 1]))
    at = at + 1
  elseif change == 'purge' then
    purge(read_slot(key))
  elseif change == 'purge-stamp' then
    purge_stamp(key)
  else
    stored[#stored + 1] = put(read_slot(key), change, unpack(ARGV, at + 1, at + 4))
    at = at + 4
  end
  at = at + 1
end
for first = 1, #evicted, 1000 do
  redis.call('DEL', unpack(evicted, first, math.min(first + 999, #evicted)))
end
for _, slot in ipairs(outdated) do end_claim(slot) end
for _, slot in ipairs(fenced_slots) do write_slot(slot) end
for key, held in pairs(held_stamps) do
  redis.pcall('SET', key, '- - 0 0 ' .. digits(held), 'PX', digits(held + LINGER - now))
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
