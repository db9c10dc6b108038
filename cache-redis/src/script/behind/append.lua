-- Merges a write into the key's waiting part.
-- ARGV: the key, the bytes, the amount or `-`, the limit.
-- The first change is one that a full server refuses, so a write is stored whole or not at all.
local STORED, FULL, OVERFLOW, OTHER_KIND = 0, 1, 2, 3
local key, bytes, amount, limit = unpack(ARGV)
local is_counter = amount ~= '-'
local waiting, sum, has_sent = unpack(redis.call('HMGET', rows, 'w:' .. key, 'a:' .. key, 't:' .. key))
local delivery = has_sent and read_delivery(key)

if (delivery and (delivery.amount ~= '-') ~= is_counter) or (waiting and (sum ~= false) ~= is_counter) then
  return OTHER_KIND
end
if not delivery and not waiting and redis.call('ZCARD', backlog) >= tonumber(limit) then
  return FULL
end

-- The part is written last, so that an error leaves at most a queued key with nothing to send.
local sequence = math.max(now_us, meta_number('latest') + 1)
local first = waiting and parse_part(waiting) or format_int(sequence)
set_meta('latest', sequence)
if delivery then
  redis.call('ZADD', retries, format_int(delivery.due), key)
else
  redis.call('ZADD', backlog, first, key)
  redis.call('ZADD', fresh, first, key)
end
if is_counter then
  local added = redis.pcall('HINCRBY', rows, 'a:' .. key, amount)
  if is_error(added) then
    return string.find(added.err, 'overflow') and OVERFLOW or added
  end
end
redis.call('HSET', rows, 'w:' .. key, first .. ' ' .. format_int(sequence) .. ' ' .. bytes)
-- A new value replaces the key's dead letter.
if delivery and not is_counter and redis.call('ZSCORE', dead, key) then
  forget_sent(key)
end
return STORED
