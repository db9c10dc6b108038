-- ARGV: the key, the bytes, the amount or `-`, the limit.
-- The first change is one that a full server refuses, so a write is stored whole or not at all.
local STORED, FULL, OVERFLOW, OTHER_KIND = 0, 1, 2, 3
local key, bytes, amount, limit = unpack(ARGV)
local counts = amount ~= '-'
local waiting, sum, has_sent = unpack(redis.call('HMGET', rows, 'w:' .. key, 'a:' .. key, 't:' .. key))
local trip = has_sent and read_trip(key)

if (trip and (trip.amount ~= '-') ~= counts) or (waiting and (sum ~= false) ~= counts) then
  return OTHER_KIND
end
if not trip and not waiting and redis.call('ZCARD', backlog) >= tonumber(limit) then
  return FULL
end

-- The part comes last, so that an error leaves at most a place in the line with nothing to send.
local sequence = math.max(now_us, meta_number('latest') + 1)
local first = waiting and parse_part(waiting) or digits(sequence)
set_meta('latest', sequence)
if trip then
  redis.call('ZADD', retries, digits(trip.due), key)
else
  redis.call('ZADD', backlog, first, key)
  redis.call('ZADD', fresh, first, key)
end
if counts then
  local added = redis.pcall('HINCRBY', rows, 'a:' .. key, amount)
  if failed(added) then
    return string.find(added.err, 'overflow') and OVERFLOW or added
  end
end
redis.call('HSET', rows, 'w:' .. key, first .. ' ' .. digits(sequence) .. ' ' .. bytes)
if trip and not counts and redis.call('ZSCORE', dead, key) then
  forget_sent(key)
end
return STORED
