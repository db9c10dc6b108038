-- A slot is an entry alone, or this prefix and then the entry, if any:
--   \0 1 kind awaited token basis deadline purged expiry
-- kind is L (a load's claim), P (a put's) or - (none). format/slot.rs reads the same layout.
local PREFIX_LEN, FINGERPRINT_LEN = 78, 16
local LINGER = 30000
local NO_ID = string.rep('0', 16)

-- Anything that is not a string counts as an empty slot, which SET then replaces.
local function read_slot(key)
  local slot = { key = key, kind = '-', purged = 0, offset = 0 }
  local ttl = redis.call('PTTL', key)
  if ttl == -2 then return slot end
  local head = redis.pcall('GETRANGE', key, 0, PREFIX_LEN + FINGERPRINT_LEN - 1)
  if failed(head) then return slot end

  local kind, awaited, ids, times =
    string.match(string.sub(head, 1, PREFIX_LEN), '^%z1([-LP])([-w])(' .. string.rep('%x', 32) .. ')(%d+)$')
  if times and #head >= PREFIX_LEN then
    slot.offset = PREFIX_LEN
    slot.deadline = tonumber(string.sub(times, 1, 13))
    if kind ~= '-' and slot.deadline + LINGER > now then
      slot.kind, slot.awaited = kind, awaited == 'w'
      slot.token, slot.basis = string.sub(ids, 1, 16), string.sub(ids, 17)
    end
    local expiry = tonumber(string.sub(times, 30))
    if expiry > now then
      slot.expiry, slot.purged = expiry, tonumber(string.sub(times, 14, 29))
    end
  elseif ttl == -1 then
    -- Somebody else's key, which gets a TTL as soon as we touch it.
    slot.expiry = now + LINGER
  else
    slot.expiry = now + math.min(math.max(ttl, 1), 4e12)
  end
  slot.fingerprint = string.sub(head, slot.offset + 1, slot.offset + FINGERPRINT_LEN)
  return slot
end

local function entry_of(slot)
  return slot.expiry and redis.call('GETRANGE', slot.key, slot.offset, -1) or ''
end

local function prefix_of(slot)
  local claimed = slot.kind ~= '-'
  return '\0' .. string.format('1%s%s%s%s%013.0f%016.0f%013.0f',
    slot.kind, claimed and slot.awaited and 'w' or '-',
    claimed and slot.token or NO_ID, claimed and slot.basis or NO_ID, claimed and slot.deadline or 0,
    slot.purged, slot.expiry or 0)
end

local function ttl_of(slot)
  local claim_ends = slot.kind ~= '-' and slot.deadline + LINGER or 0
  return digits(math.max(claim_ends, slot.expiry or 0) - now)
end

-- Returns the error if there is no room.
local function write_slot(slot)
  local bare = slot.kind == '-' and slot.purged == 0
  local bytes = (bare and '' or prefix_of(slot)) .. entry_of(slot)
  return redis.pcall('SET', slot.key, bytes, 'PX', ttl_of(slot))
end

-- Changes a slot that has a prefix without copying its entry, on a full server too.
local function write_prefix(slot)
  redis.call('PEXPIRE', slot.key, ttl_of(slot))
  redis.call('SETRANGE', slot.key, 0, prefix_of(slot))
end

