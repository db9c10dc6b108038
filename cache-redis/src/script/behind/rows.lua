-- KEYS, for every script of write-behind. The four sorted sets hold the names of keys.
--   rows     per key `w:` its waiting part and `a:` that part's amount,
--            `s:` its sent part and `t:` that part's delivery state
--   fresh    keys that have only a waiting part, by its first sequence
--   retries  keys whose sent part is to go out again, by when
--   backlog  keys that are not dead, by their first sequence
--   dead     dead letters, by their first sequence
--   meta     the latest sequence, the last confirmation, when the token bucket is full again, and
--            what `append.lua` and `replicas.lua` note about the server
-- Times and sequences are microseconds on Redis's clock, so a sequence also tells a write's age.
local rows, fresh, retries, backlog, dead, meta = unpack(KEYS)
local META_TTL = 7 * 24 * 60 * 60 * 1000
local MAX_BATCH_BYTES = 16 * 1024 * 1024

local function meta_number(field)
  return tonumber(redis.call('HGET', meta, field)) or 0
end

local function set_meta(field, value)
  redis.call('HSET', meta, field, type(value) == 'number' and format_int(value) or value)
  redis.call('PEXPIRE', meta, META_TTL)
end

-- Makes a write that needs no memory, after which a full server accepts the others: see
-- `script/mod.rs`. Flushing is what frees memory, so it must work on a full server.
local function allow_growth()
  redis.call('PEXPIRE', meta, META_TTL)
end

-- A part is `FIRST LAST BYTES`: the sequences of its first and last write, and the payload.
-- Anything else is returned whole as the payload, and ends as a dead letter.
local function parse_part(stored)
  local first, last, start = string.match(stored, '^(%d+) (%d+) ()')
  if not first then
    return '0', '0', stored
  end
  return first, last, string.sub(stored, start)
end

-- The delivery state of a sent part is `TOKEN WIDTH STRIKES DUE AMOUNT CAUSE`: the claim on it, the
-- largest batch that it may be in, its failures, when to send it again, its amount, and its last
-- error. A token or width of 0 means none, as does the amount `-`.
local function read_delivery(key)
  local stored = redis.call('HGET', rows, 't:' .. key) or ''
  local token, width, strikes, due, amount, cause = string.match(stored, '^(%d+) (%d+) (%d+) (%d+) (%S+) (.*)$')
  return {
    token = token or '0',
    width = tonumber(width) or 0,
    strikes = tonumber(strikes) or 0,
    due = tonumber(due) or 0,
    amount = amount or '-',
    cause = cause or '',
  }
end

-- Saves the delivery state, and queues the key to be sent again at `due`.
local function schedule(key, delivery, token, due)
  local fields = {
    token, format_int(delivery.width), format_int(delivery.strikes), format_int(due), delivery.amount, delivery.cause
  }
  redis.call('HSET', rows, 't:' .. key, table.concat(fields, ' '))
  redis.call('ZADD', retries, format_int(due), key)
end

-- Drops the sent part. If the key has a waiting part, it is queued again by that part's first
-- sequence.
local function forget_sent(key)
  redis.call('HDEL', rows, 's:' .. key, 't:' .. key)
  redis.call('ZREM', retries, key)
  redis.call('ZREM', dead, key)
  local waiting = redis.call('HGET', rows, 'w:' .. key)
  if waiting then
    local first = parse_part(waiting)
    redis.call('ZADD', backlog, first, key)
    redis.call('ZADD', fresh, first, key)
  else
    redis.call('ZREM', backlog, key)
  end
end

local function part_reply(stored, amount)
  local _, last, bytes = parse_part(stored)
  return { tonumber(last), bytes, amount }
end

local function item_reply(key, stored, delivery)
  return { delivery.strikes, key, delivery.cause, part_reply(stored, delivery.amount) }
end

local function first_score(set)
  return tonumber(redis.call('ZRANGE', set, 0, 0, 'WITHSCORES')[2])
end

