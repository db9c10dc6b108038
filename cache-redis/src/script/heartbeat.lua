-- Notes what Redis may have lost, renews the lease, and publishes the echo.
-- KEYS: the control hash.
-- ARGV: nonce, the view of the primaries, what the instance has seen of the control hash, the end of
-- the losses that it knows, 'replay' or '', instance, its lease or '', the lease's scope, its channel,
-- the echo, the fleet's channel, and the message for a new lease.
local nonce, view, seen, known_losses, replays, instance, lease, scope, own_channel, echo, fleet_channel, leased =
  unpack(ARGV)
local control = read_control(KEYS[1])
local is_new = not control.epoch
ensure_epoch(control, nonce)

view = parse_view(view)
if view.self then refresh_own(view.self) end
local known = read_servers(control)
local suspects, retired = compare(known, view, control)
local has_cleared = is_new or record_losses(control, view, suspects, parse_seen(seen), replays ~= '', nonce)
if retired or has_cleared then write_servers(control, known, retired) end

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
local is_known = known_losses ~= '' and string.sub(control.losses, -#known_losses) == known_losses
return {
  now_us, control.epoch, control.count, next(control.leases) and 1 or 0, control.born, is_known and 0 or control.losses
}
