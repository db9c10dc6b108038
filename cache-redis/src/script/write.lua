-- Changes slots and stamps, and then broadcasts if there is a channel.
-- It may run twice for one write. A put whose token the first run has used then evicts.
-- KEYS: the keys to change, and for a broadcast the control hash.
-- ARGV: channel or '', message, nonce, 'clear' or '', then one change for each key:
--   evict HOLD | evict-stamp HOLD | purge | purge-stamp
--   put-token TOKEN VERSION TTL ENTRY | put-before TIME VERSION TTL ENTRY
local channel, message, nonce, clear = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local control = channel ~= '' and read_control(KEYS[#KEYS])

-- Evicts are collected and run last. A full server refuses a SET only until the first write of the
-- script, so an earlier DEL would let the puts grow memory past the limit.
--
-- A key with a hold or a row version is overwritten and not deleted: while its Cluster slot
-- migrates, a script cannot set a key that it has deleted.
local evicted, surviving_slots, held_stamps = {}, {}, {}

local function evict(slot, hold)
  slot.kind, slot.expiry, slot.purged_at = '-', nil, 0
  if hold > 0 then slot.held_until = math.max(slot.held_until, now_ms + hold) end
  if survives_evict(slot) then surviving_slots[slot.key] = slot end
  evicted[#evicted + 1] = slot.key
end

local function evict_stamp(key, hold)
  evicted[#evicted + 1] = key
  local _, held_until = read_stamp(key, control)
  if hold > 0 then held_until = math.max(held_until, now_ms + hold) end
  if held_until + LINGER > now_ms then held_stamps[key] = held_until end
end

-- Marks the entry stale and drops the claim. Evicts if there is no entry, or no room for the
-- prefix.
local function purge(slot)
  slot.kind = '-'
  if slot.purged_at == 0 then slot.purged_at = now_us end
  if not slot.expiry or is_error(write_slot(slot)) then evict(slot, 0) end
end

local function purge_stamp(key)
  local stamp = read_stamp(key, control)
  if stamp then stamp.revision, stamp.purged_at = stamp.revision + 1, now_us end
  if not stamp or is_error(try_call('SET', key, stamp_text(stamp, control), 'KEEPTTL')) then
    evict_stamp(key, 0)
  end
end

-- The slots of puts that hold the claim but have an outdated row version. Only the claim is ended.
local outdated = {}
local function put(key, change, guard, version, ttl, entry)
  if change == 'put-token' and version == '' and is_plain_claim(key, guard) then
    if not is_error(try_call('SET', key, entry, 'PX', ttl)) then return 1 end
  end
  local slot = read_slot(key)
  local claimed = change == 'put-token' and slot.token == guard
  if not accept_version(slot, version, ttl) then
    if claimed then outdated[#outdated + 1] = slot end
    return 0
  end
  local guarded = claimed or change == 'put-before' and now_us < tonumber(guard)
  if guarded and not is_error(store(slot, version, ttl, entry)) then return 1 end
  evict(slot, 0)
  return 0
end

local stored, at = {}, 5
for index = 1, control and #KEYS - 1 or #KEYS do
  local key, change = KEYS[index], ARGV[at]
  if change == 'evict' then
    -- Only a slot with a prefix can have something that survives.
    if ARGV[at + 1] == '0' and try_call('GETRANGE', key, 0, 0) ~= '\0' then
      evicted[#evicted + 1] = key
    else
      evict(read_slot(key), tonumber(ARGV[at + 1]))
    end
    at = at + 1
  elseif change == 'evict-stamp' then
    evict_stamp(key, tonumber(ARGV[at + 1]))
    at = at + 1
  elseif change == 'purge' then
    purge(read_slot(key))
  elseif change == 'purge-stamp' then
    purge_stamp(key)
  else
    stored[#stored + 1] = put(key, change, unpack(ARGV, at + 1, at + 4))
    at = at + 4
  end
  at = at + 1
end
for _, slot in ipairs(outdated) do end_claim(slot) end
local deleted = {}
for _, key in ipairs(evicted) do
  if surviving_slots[key] then
    end_claim(surviving_slots[key])
  elseif held_stamps[key] then
    -- PEXPIRE comes first so that a full server accepts the SET: see `script/mod.rs`.
    local ttl = format_int(held_stamps[key] + LINGER - now_ms)
    redis.call('PEXPIRE', key, ttl)
    redis.call('SET', key, '- - 0 0 ' .. format_int(held_stamps[key]), 'PX', ttl)
  else
    deleted[#deleted + 1] = key
  end
end
-- In chunks, since `unpack` can return only a few thousand values.
for first = 1, #deleted, 1000 do
  redis.call('DEL', unpack(deleted, first, math.min(first + 999, #deleted)))
end
if not control then return { stored } end

ensure_epoch(control, nonce)
control.count = control.count + 1
redis.call('HSET', control.key,
  'count', format_int(control.count), 'generation', clear ~= '' and nonce or control.generation)
redis.call('PUBLISH', channel, message .. ' ' .. control.epoch .. ' ' .. format_int(control.count))

local leases = {}
for holder, expiry in pairs(control.leases) do
  local scope = control.fields['scope:' .. holder] or ''
  if expiry > now_us then leases[#leases + 1] = { math.min(expiry - now_us, 2 ^ 52), holder, scope } end
end
return { stored, control.epoch, control.count, math.max(now_us - control.born, 0), leases }
