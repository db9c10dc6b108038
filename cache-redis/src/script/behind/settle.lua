-- ARGV: the token, the outcome, four arguments of the outcome, and the keys.
local MAX_DOUBLINGS = 8
local token, outcome = ARGV[1], ARGV[2]
local died = 0

local function blame(key, trip)
  local backoff, attempts, limit = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
  local due = now_us + backoff * 2 ^ math.min(trip.strikes, MAX_DOUBLINGS)
  trip.width, trip.strikes, trip.cause = 1, trip.strikes + 1, ARGV[3]
  schedule(key, trip, '0', due)
  local replaced = trip.amount == '-' and redis.call('HGET', rows, 'w:' .. key)
  if redis.call('ZSCORE', dead, key) then
    redis.call('ZREM', retries, key)
  elseif trip.strikes >= attempts and not replaced and redis.call('ZCARD', dead) < limit then
    redis.call('ZADD', dead, redis.call('ZSCORE', backlog, key) or 0, key)
    redis.call('ZREM', backlog, key)
    redis.call('ZREM', retries, key)
    died = died + 1
  end
end

allow_growth()
if outcome == 'confirmed' then
  set_meta('confirmed', tonumber(token))
end
for index = 7, #ARGV do
  local key = ARGV[index]
  local trip = read_trip(key)
  if trip.token == token then
    if outcome == 'confirmed' then
      forget_sent(key)
    elseif outcome == 'split' then
      trip.width = tonumber(ARGV[3])
      -- Long past, and the narrowest first.
      schedule(key, trip, '0', trip.width)
    else
      blame(key, trip)
    end
  end
end
return died
