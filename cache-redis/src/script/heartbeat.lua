-- A compare-and-set on what the control hash says of failovers, and then the heartbeat itself: it renews
-- the lease and publishes the echo. `topology/failover` decides what to set.
-- KEYS: the control hash.
-- ARGV: the record and the least count that the decision assumed, then the decision: 'clear', 'replay'
-- or '', further losses, the primaries or '', and the retired ones. Then a nonce, the instance, its lease
-- or '', the lease's scope, its channel, the echo, the fleet's channel, and the message for a new lease.
-- Returns the time, the record, the count and when the epoch began. Last comes whether there are leases,
-- or the server's INFO if the record was not as assumed and nothing was done.
local expected, least_count, new_epoch, losses, primaries, retired = unpack(ARGV, 1, 6)
local nonce, instance, lease, scope, own_channel, echo, fleet_channel, leased = unpack(ARGV, 7)
local control, replication = read_control(KEYS[1]), server_info('replication')

-- All that a decision depends on but the count and the time, as "name:value" lines.
local function record()
  local text = 'replication_id:' .. replication_id(replication)
  for _, name in ipairs({ 'epoch', 'primaries', 'retired', 'changed', 'losses', 'servers', 'servers_for' }) do
    text = text .. '\n' .. name .. ':' .. (control.fields[name] or '')
  end
  return text
end

if record() ~= expected or (control.count or 0) < tonumber(least_count) then
  local info = replication ~= '' and replication .. server_info('server') or ''
  return { now_us, record(), control.count or 0, control.born or 0, info }
end

local has_changed = not control.epoch or new_epoch .. losses .. primaries ~= ''
ensure_epoch(control, nonce)
if new_epoch ~= '' then begin_epoch(control, nonce, new_epoch == 'clear' and nonce or control.generation) end
if new_epoch == 'clear' then redis.call('HDEL', control.key, 'losses') end
if losses ~= '' then redis.call('HSET', control.key, 'losses', (control.fields.losses or '') .. losses) end
if primaries ~= '' then
  redis.call('HSET', control.key, 'primaries', primaries, 'retired', retired, 'changed', format_int(now_us))
  redis.call('HDEL', control.key, 'servers', 'servers_for')
end
if has_changed then control = read_control(control.key) end

for holder, it in pairs(control.leases) do
  if it.expiry <= now_us then
    control.leases[holder] = nil
    redis.call('HDEL', control.key, 'lease:' .. holder)
  end
end
if lease ~= '' then
  if not control.leases[instance] then redis.call('PUBLISH', fleet_channel, leased) end
  control.leases[instance] = { expiry = now_us + lease * 1000 }
  redis.call('HSET', control.key, 'lease:' .. instance, format_int(control.leases[instance].expiry) .. '.' .. scope)
end

redis.call('PUBLISH', own_channel, echo .. ' ' .. control.epoch .. ' ' .. format_int(control.count))
return { now_us, record(), control.count, control.born, next(control.leases) and 1 or 0 }
