-- Lists, replays or discards dead letters.
-- ARGV: `list` or `replay` and a limit, or `discard`, a key and its sequence.
local action = ARGV[1]

if action == 'discard' then
  local key = ARGV[2]
  local sent = redis.call('ZSCORE', dead, key) and redis.call('HGET', rows, 's:' .. key)
  if not sent or select(2, parse_part(sent)) ~= ARGV[3] then
    return 0
  end
  forget_sent(key)
  return 1
end

local keys = redis.call('ZRANGE', dead, '-inf', '+inf', 'BYSCORE', 'LIMIT', 0, ARGV[2])
if action == 'replay' then
  allow_growth()
  for _, key in ipairs(keys) do
    redis.call('ZADD', backlog, redis.call('ZSCORE', dead, key), key)
    redis.call('ZREM', dead, key)
    local delivery = read_delivery(key)
    delivery.strikes = 0
    schedule(key, delivery, delivery.token, delivery.token == '0' and now_us or delivery.due)
  end
  return #keys
end

local items, bytes = {}, 0
for _, key in ipairs(keys) do
  local sent = redis.call('HGET', rows, 's:' .. key)
  if sent then
    table.insert(items, item_reply(key, sent, read_delivery(key)))
    bytes = bytes + #sent
  end
  if bytes >= MAX_BATCH_BYTES then
    break
  end
end
return items
