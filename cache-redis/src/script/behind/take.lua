-- Claims a batch, either of keys that were never sent or of retries that are due.
-- ARGV: the most items, the delay, the lease, the rate or 0, 1 to prefer retries, and the pause after
-- a replica has left.
local EMPTY, WAIT, BATCH = 0, 1, 2
local SECOND = 1000000
local limit, delay, lease, rate = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
if rate > 0 then
  limit = math.min(limit, rate)
end

-- The first retries that are due and have the same width, and no more of them than that width.
local function due_retries()
  local keys, width = {}, nil
  for _, key in ipairs(redis.call('ZRANGE', retries, '-inf', format_int(now_us), 'BYSCORE', 'LIMIT', 0, limit)) do
    local delivery = read_delivery(key)
    width = width or delivery.width
    if delivery.width ~= width or (width > 0 and #keys == width) then
      break
    end
    table.insert(keys, key)
  end
  return keys
end

-- How many microseconds of the rate limit this many items use up.
local function cost(items)
  return rate > 0 and math.ceil(items * SECOND / rate) or 0
end

-- Claims one key, and returns its item and size. A waiting value replaces a sent one; a sent amount
-- is sent again unchanged.
local function claim_item(key, token)
  local sent, waiting, sum = unpack(redis.call('HMGET', rows, 's:' .. key, 'w:' .. key, 'a:' .. key))
  local delivery = read_delivery(key)
  redis.call('ZREM', fresh, key)
  if waiting and (not sent or delivery.amount == '-') then
    sent, delivery.amount = waiting, sum or '-'
    redis.call('HSET', rows, 's:' .. key, sent)
    redis.call('HDEL', rows, 'w:' .. key, 'a:' .. key)
  end
  if not sent then
    -- Redis has evicted the rows and kept their index.
    return forget_sent(key)
  end
  schedule(key, delivery, format_int(token), now_us + lease)
  return item_reply(key, sent, delivery), #sent
end

-- This comes first, so that an idle worker keeps the record of the replicas current.
allow_growth()
local replicas = replicas_to_await(ARGV[6])
if not replicas then return { WAIT, SECOND } end

-- After the clock was set back, sequences are ahead of it. Such a write is due at once.
local oldest = first_score(fresh)
local fresh_at = oldest and (oldest > now_us and now_us or oldest + delay) or math.huge
local retry_at = first_score(retries) or math.huge
local keys
if retry_at <= now_us and (ARGV[5] == '1' or fresh_at > now_us) then
  keys = due_retries()
elseif fresh_at <= now_us then
  keys = redis.call('ZRANGE', fresh, 0, limit - 1)
elseif math.min(fresh_at, retry_at) == math.huge then
  return { EMPTY }
else
  return { WAIT, math.min(fresh_at, retry_at) - now_us }
end

-- The token bucket holds one second of the rate, and is stored as the time when it is full again.
local refilled = math.min(math.max(meta_number('refilled'), now_us), now_us + SECOND)
local wait = refilled + cost(#keys) - (now_us + SECOND)
if wait > 0 then
  set_meta('refilled', refilled)
  return { WAIT, wait }
end

local token = math.max(now_us, meta_number('latest') + 1)
set_meta('latest', token)
local items, bytes = {}, 0
for _, key in ipairs(keys) do
  local item, size = claim_item(key, token)
  if item then
    table.insert(items, item)
    bytes = bytes + size
  end
  if bytes >= MAX_BATCH_BYTES then
    break
  end
end
set_meta('refilled', refilled + cost(#items))
return { BATCH, token, items, replicas }
