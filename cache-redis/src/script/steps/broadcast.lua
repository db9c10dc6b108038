-- Numbers and publishes the message, if there is one. The script returns an answer for each step, and
-- then the receipt: the epoch, the count, the epoch's age, and each lease.
local channel, message = ARGV[1], ARGV[2]
if message == '' then return { answers, unpublished } end

local time = redis.call('TIME')
local now_us, key = time[1] * 1000000 + time[2], KEYS[#KEYS]
-- It checks the hash as `read_control` does. The second attempt is for a hash that was missing or
-- malformed, or a server that was full.
for attempt = 1, 2 do
  local fields, result = try('HGETALL', key), { answers, '', 0, 0 }
  local epoch, generation, count, born = '', '', '', ''
  for index = 1, #fields, 2 do
    local name, value = fields[index], fields[index + 1]
    if name == 'epoch' then epoch = value
    elseif name == 'generation' then generation = value
    elseif name == 'count' then count = value
    elseif name == 'born' then born = value
    elseif #name == 22 and find(name, '^lease:%x+$') then
      local expiry, scope = string.match(value, '^(%d*)%.?(%d*)')
      local left = math.min((tonumber(expiry) or 0) - now_us, 2 ^ 52)
      if left > 0 then result[#result + 1] = { left, sub(name, 7), scope } end
    end
  end
  local has_ids = #epoch == 16 and #generation == 16 and find(epoch, '^%x+$') and find(generation, '^%x+$')
  if has_ids and find(count, '^%d+$') and find(born, '^%d+$') then
    result[2], result[3], result[4] = epoch, count + 1, math.max(now_us - born, 0)
    count = string.format('%.0f', result[3])
    if result[3] <= 2 ^ 52 + 1 and type((attempt == 1 and try or call)('HSET', key, 'count', count)) == 'number' then
      if sub(plan, 17, 17) == 'c' then call('HSET', key, 'generation', sub(plan, 1, 16)) end
      call('PUBLISH', channel, message .. ' ' .. epoch .. ' ' .. count)
      return result
    end
  end
  general = general or define_general_steps(announce)
  general('ensure_epoch')
end
