-- Starts a new epoch if Redis may have lost writes, renews the lease, and publishes the echo.
-- KEYS: the control hash.
-- ARGV: nonce, the primaries, the age of a write that may be lost or '', instance, its lease or '',
-- its channel, the echo, the fleet's channel, the message for a new lease, the primaries' run ids,
-- and what the instance has seen of the control hash.
local nonce, view, lost_write_age, instance, lease, own_channel, echo, fleet_channel, leased, runs, seen = unpack(ARGV)
local control = read_control(KEYS[1])
local is_new = not control.epoch
ensure_epoch(control, nonce)

local own_id = string.find(view, '^ ?self=') and replication_id()
local rolled_back = record_primaries(control, own_id and 'self=' .. own_id or view, own_id)
if runs then rolled_back = record_runs(control, runs) or rolled_back or went_back(control, seen) end
-- The instance wrote to a replaced primary after this epoch had begun on the new one, so entries of
-- this epoch may have missed that write.
local lost_write = lost_write_age ~= '' and now_us - control.born > tonumber(lost_write_age)
if (rolled_back or lost_write) and not is_new then begin_epoch(control, nonce) end

for holder, expiry in pairs(control.leases) do
  if expiry <= now_us then
    control.leases[holder] = nil
    redis.call('HDEL', control.key, 'lease:' .. holder)
  end
end
if lease ~= '' then
  if not control.leases[instance] then redis.call('PUBLISH', fleet_channel, leased) end
  control.leases[instance] = now_us + lease * 1000
  redis.call('HSET', control.key, 'lease:' .. instance, format_int(control.leases[instance]))
end

redis.call('PUBLISH', own_channel, echo .. ' ' .. control.epoch .. ' ' .. format_int(control.count))
return { now_us, control.epoch, control.count, next(control.leases) and 1 or 0, seen and control.born }
