-- A slot is an entry alone, or this prefix and then the entry, if any:
--   \0 1 kind awaited token basis deadline purged expiry held version remembered
-- kind is L (a load's claim), P (a put's) or - (none). format/slot.rs reads the same layout.
local PREFIX_LEN, FINGERPRINT_LEN = 124, 16
local LINGER = 30000
local NO_ID, NO_VERSION = string.rep('0', 16), string.rep('0', 20)

-- Anything that is not a string counts as an empty slot, which SET then replaces.
local function read_slot(key)
  local slot = { key = key, kind = '-', purged = 0, offset = 0, held = 0, remembered = 0 }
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
    local expiry = tonumber(string.sub(times, 30, 42))
    if expiry > now then
      slot.expiry, slot.purged = expiry, tonumber(string.sub(times, 14, 29))
    end
    local held, remembered = tonumber(string.sub(times, 43, 55)), tonumber(string.sub(times, 76))
    if held > now then slot.held = held end
    -- A version stays text, which is compared by its digits: Lua's numbers have only 53 bits.
    if remembered > now then slot.version, slot.remembered = string.sub(times, 56, 75), remembered end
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
  return '\0' .. string.format('1%s%s%s%s%013.0f%016.0f%013.0f%013.0f%s%013.0f',
    slot.kind, claimed and slot.awaited and 'w' or '-',
    claimed and slot.token or NO_ID, claimed and slot.basis or NO_ID, claimed and slot.deadline or 0,
    slot.purged, slot.expiry or 0, slot.held, slot.version or NO_VERSION, slot.remembered)
end

local function ttl_of(slot)
  local claim_ends = slot.kind ~= '-' and slot.deadline + LINGER or 0
  return digits(math.max(claim_ends, slot.expiry or 0, slot.held, slot.remembered) - now)
end

-- Whether it has something that an evict must leave.
local function is_fenced(slot)
  return slot.held > 0 or slot.remembered > 0
end

-- Returns the error if there is no room.
local function write_slot(slot, entry)
  local bare = slot.kind == '-' and slot.purged == 0 and not is_fenced(slot)
  local bytes = (bare and '' or prefix_of(slot)) .. (entry or entry_of(slot))
  return redis.pcall('SET', slot.key, bytes, 'PX', ttl_of(slot))
end

-- Notes a record's row version, which is '' if it has none, unless that is outdated.
local function admits(slot, version, ttl)
  if version == '' then return true end
  if slot.version and version < slot.version then return false end
  slot.version, slot.remembered = version, now + ttl
  return true
end

-- Leaves `slot` as it is, for the caller to fall back on if there is no room.
local function store(slot, version, ttl, entry)
  local stored = { key = slot.key, kind = '-', purged = 0, expiry = now + ttl, held = slot.held, remembered = 0 }
  admits(stored, version, ttl)
  return write_slot(stored, entry)
end

-- A first write that cannot grow memory makes a full server take the SET that follows it.
local function end_claim(slot)
  slot.kind = '-'
  if slot.expiry or is_fenced(slot) then
    redis.call('PEXPIRE', slot.key, ttl_of(slot))
    write_slot(slot)
  else
    redis.call('DEL', slot.key)
  end
end

-- Changes a slot that has a prefix without copying its entry, on a full server too.
local function write_prefix(slot)
  redis.call('PEXPIRE', slot.key, ttl_of(slot))
  redis.call('SETRANGE', slot.key, 0, prefix_of(slot))
end

