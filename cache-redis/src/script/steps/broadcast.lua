-- Numbers and publishes the message, if there is one. The script returns an answer for each step, and
-- then the receipt: the epoch, the count, the epoch's age, and each lease.
local channel, message = ARGV[1], ARGV[2]
if message == '' then return { answers, unpublished } end

local key = KEYS[#KEYS]
local control = read_control(key)
local count = control.epoch and format_int(control.count + 1)
-- The hash may be missing or malformed, or the server full.
if not count or is_error(try('HSET', key, 'count', count)) then
  general = general or define_general_steps(announce)
  general('ensure_epoch')
  control = read_control(key)
  count = format_int(control.count + 1)
  call('HSET', key, 'count', count)
end
if sub(plan, 17, 17) == 'c' then call('HSET', key, 'generation', sub(plan, 1, 16)) end
call('PUBLISH', channel, message .. ' ' .. control.epoch .. ' ' .. count)

local time = redis.call('TIME')
local now_us = time[1] * 1000000 + time[2]
local result = { answers, control.epoch, control.count + 1, math.max(now_us - control.born, 0) }
for holder, lease in pairs(control.leases) do
  local left = math.min(lease.expiry - now_us, 2 ^ 52)
  if left > 0 then result[#result + 1] = { left, holder, lease.scope } end
end
return result
