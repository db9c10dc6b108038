-- Ends the claim on a batch, and returns how many of its keys became dead letters.
-- ARGV: the token, the outcome, four arguments of the outcome, and the keys.
local MAX_DOUBLINGS = 8
local token, outcome = ARGV[1], ARGV[2]
local dead_lettered = 0

-- Counts a failure against one key. It is retried alone after a back-off, or becomes a dead letter.
local function record_strike(key, delivery)
  local backoff, attempts, limit = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
  local due = now_us + backoff * 2 ^ math.min(delivery.strikes, MAX_DOUBLINGS)
  delivery.width, delivery.strikes, delivery.cause = 1, delivery.strikes + 1, ARGV[3]
  schedule(key, delivery, '0', due)
  local replaced = delivery.amount == '-' and redis.call('HGET', rows, 'w:' .. key)
  if redis.call('ZSCORE', dead, key) then
    redis.call('ZREM', retries, key)
  elseif delivery.strikes >= attempts and not replaced and redis.call('ZCARD', dead) < limit then
    redis.call('ZADD', dead, redis.call('ZSCORE', backlog, key) or 0, key)
    redis.call('ZREM', backlog, key)
    redis.call('ZREM', retries, key)
    dead_lettered = dead_lettered + 1
  end
end

allow_growth()
if outcome == 'confirmed' then
  set_meta('confirmed', tonumber(token))
end
for index = 7, #ARGV do
  local key = ARGV[index]
  local delivery = read_delivery(key)
  if delivery.token == token then
    if outcome == 'confirmed' then
      forget_sent(key)
    elseif outcome == 'split' then
      delivery.width = tonumber(ARGV[3])
      -- Using the width as the due time makes the key due at once, with the smallest batches first.
      schedule(key, delivery, '0', delivery.width)
    elseif outcome == 'postponed' then
      schedule(key, delivery, '0', now_us + tonumber(ARGV[3]))
    else
      record_strike(key, delivery)
    end
  end
end
return dead_lettered
