-- Merges a write into the key's waiting part. Returns a list of how many replicas to wait for, or
-- the cause of a refusal.
-- ARGV: the key, the bytes, the amount or `-`, the limit, the server's run id, and the pause after a
-- replica has left.
-- The first change is one that a full server refuses, so a write is stored whole or not at all.
local FULL, OVERFLOW, OTHER_KIND, REPLICA_LEFT, AWAITS_FLUSH = 1, 2, 3, 4, 5
local key, bytes, amount, limit, run, pause = unpack(ARGV)
local is_counter = amount ~= '-'
local waiting, sum, has_sent = unpack(redis.call('HMGET', rows, 'w:' .. key, 'a:' .. key, 't:' .. key))
local delivery = has_sent and read_delivery(key)

if (delivery and (delivery.amount ~= '-') ~= is_counter) or (waiting and (sum ~= false) ~= is_counter) then
  return OTHER_KIND
end
if not delivery and not waiting and redis.call('ZCARD', backlog) >= tonumber(limit) then
  return FULL
end
local replicas = replicas_to_await(pause)
if not replicas then return REPLICA_LEFT end

local sequence = math.max(now_us, meta_number('latest') + 1)
set_meta('latest', sequence)

-- `run` is the server process that took the latest write, and `run_since` its first sequence.
local former_run = redis.call('HGET', meta, 'run')
if former_run ~= run then
  set_meta('run_since', former_run and sequence or 0)
  set_meta('run', run)
end
-- A sum that another process stored may have come back from a snapshot after it was flushed. It is
-- sent as it is, so that the sink can tell by its sequence. With this amount in it, it would be new.
if is_counter and waiting and tonumber((select(2, parse_part(waiting)))) < meta_number('run_since') then
  if delivery then return AWAITS_FLUSH end
  delivery = read_delivery(key)
  delivery.amount, delivery.due = sum, now_us
  redis.call('HSET', rows, 's:' .. key, waiting)
  redis.call('HDEL', rows, 'w:' .. key, 'a:' .. key)
  redis.call('ZREM', fresh, key)
  schedule(key, delivery, '0', delivery.due)
  waiting = false
end

-- The part is written last, so that an error leaves at most a queued key with nothing to send.
local first = waiting and parse_part(waiting) or format_int(sequence)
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
return { replicas }
