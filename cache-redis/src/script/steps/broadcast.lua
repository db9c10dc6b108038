-- Numbers and publishes the message, if there is one. The script returns an answer for each step, and
-- then the receipt.
local channel, message, nonce, clear = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
if message == '' then return { answers } end

control = control or read_control(KEYS[#KEYS])
ensure_epoch(control, nonce)
local count = format_int(control.count + 1)
if clear ~= '' then call('HSET', control.key, 'generation', nonce) end
call('HSET', control.key, 'count', count)
call('PUBLISH', channel, message .. ' ' .. control.epoch .. ' ' .. count)

local leases = {}
for holder, it in pairs(control.leases) do
  if it.expiry > now_us then leases[#leases + 1] = { math.min(it.expiry - now_us, 2 ^ 52), holder, it.scope } end
end
return { answers, { control.epoch, control.count + 1, math.max(now_us - control.born, 0), leases } }
