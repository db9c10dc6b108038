-- KEYS, for every script of write-behind. The four sorted sets hold the names of keys.
--   rows     per key `w:` its waiting part and `a:` that part's amount, `s:` its sent part and `t:` that part's trip
--   fresh    keys that have only a waiting part, by its first sequence
--   retries  keys whose sent part is to go out again, by when
--   backlog  keys that are not dead, by their first sequence
--   dead     dead letters, likewise
--   meta     the latest sequence, the last confirmation, and when the token bucket is full again
-- Times and sequences are microseconds on Redis's clock, so a sequence also tells a write's age.
local rows, fresh, retries, backlog, dead, meta = unpack(KEYS)
local META_TTL = 7 * 24 * 60 * 60 * 1000
local MAX_BATCH_BYTES = 16 * 1024 * 1024

local function meta_number(field)
  return tonumber(redis.call('HGET', meta, field)) or 0
end

local function set_meta(field, number)
  redis.call('HSET', meta, field, digits(number))
  redis.call('PEXPIRE', meta, META_TTL)
end

-- Flushing frees memory, so it must work on a full server: see `script/mod.rs`.
local function allow_growth()
  redis.call('PEXPIRE', meta, META_TTL)
end

-- A part is `FIRST LAST BYTES`. Anything else is handed on whole, and ends as a dead letter.
local function parse_part(stored)
  local first, last, start = string.match(stored, '^(%d+) (%d+) ()')
  if not first then
    return '0', '0', stored
  end
  return first, last, string.sub(stored, start)
end

-- A trip is `TOKEN WIDTH STRIKES DUE AMOUNT CAUSE`, where a token or width of 0 is none, as is the amount `-`.
local function read_trip(key)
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

local function schedule(key, trip, token, due)
  local fields = { token, digits(trip.width), digits(trip.strikes), digits(due), trip.amount, trip.cause }
  redis.call('HSET', rows, 't:' .. key, table.concat(fields, ' '))
  redis.call('ZADD', retries, digits(due), key)
end

-- Leaves the key with its waiting part, if it has one, at that part's place in the line.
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

local function item_reply(key, stored, trip)
  return { trip.strikes, key, trip.cause, part_reply(stored, trip.amount) }
end

local function first_score(set)
  return tonumber(redis.call('ZRANGE', set, 0, 0, 'WITHSCORES')[2])
end

