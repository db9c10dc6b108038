-- The general steps take any slot. Each is given its key, its claim, the claim's TTL and its arguments.
-- A full server refuses a SET only until the first write of a script. So the steps that may take
-- memory come first, and they put off whatever a full server would accept.
local growing_steps, other_steps, put_off = {}, {}, {}

local function later(action)
  put_off[#put_off + 1] = action
end

-- A slot has one of three forms, which format/slot.rs reads too. The usual ones are an entry alone, and
-- a claim alone, which is live until LINGER before its key expires:
--   \0 2 kind has_waiters token basis
-- Any other slot is this prefix and then the entry, if any:
--   \0 1 kind has_waiters token basis deadline purged_at expiry held_until version version_expiry
-- kind is L (a load's claim), P (a put's) or - (none).
local CLAIM_LEN, PREFIX_LEN, FINGERPRINT_LEN = 36, 124, 16
local NO_ID, NO_VERSION = '0000000000000000', '00000000000000000000'

-- Reads the prefix and the entry's fingerprint, without the rest of the entry. `expiry` is nil if
-- there is no entry. A key of another type counts as an empty slot, which SET then replaces.
local function read_slot(key)
  local slot = { key = key, kind = '-', purged_at = 0, offset = 0, held_until = 0, version_expiry = 0 }
  local ttl = redis.call('PTTL', key)
  if ttl == -2 then return slot end
  -- Offsets are text here, since Redis is slow to turn a Lua number into an argument.
  local head = try_call('GETRANGE', key, '0', '139')
  if is_error(head) then return slot end

  local form, kind, has_waiters, ids, times =
    string.match(string.sub(head, 1, PREFIX_LEN), '^%z([12])([-LP])([-w])(' .. string.rep('%x', 32) .. ')(%d*)$')
  local function set_claim(deadline)
    if kind ~= '-' and deadline + LINGER > now_ms then
      slot.kind, slot.has_waiters, slot.deadline = kind, has_waiters == 'w', deadline
      slot.token, slot.basis = string.sub(ids, 1, 16), string.sub(ids, 17)
    end
  end
  if form == '2' and #head == CLAIM_LEN then
    set_claim(now_ms + ttl - LINGER)
  elseif form == '1' and #head >= PREFIX_LEN then
    slot.offset = PREFIX_LEN
    set_claim(tonumber(string.sub(times, 1, 13)))
    local expiry = tonumber(string.sub(times, 30, 42))
    if expiry > now_ms then
      slot.expiry, slot.purged_at = expiry, tonumber(string.sub(times, 14, 29))
    end
    local held_until, version_expiry = tonumber(string.sub(times, 43, 55)), tonumber(string.sub(times, 76))
    if held_until > now_ms then slot.held_until = held_until end
    -- A row version stays zero-padded text and is compared as such: Lua's numbers have only 53
    -- bits.
    if version_expiry > now_ms then slot.version, slot.version_expiry = string.sub(times, 56, 75), version_expiry end
  elseif ttl == -1 then
    -- A key without a TTL was written by another program. It gets one when a script next writes it.
    slot.expiry = now_ms + LINGER
  else
    slot.expiry = now_ms + math.min(math.max(ttl, 1), 4e12)
  end
  slot.fingerprint = string.sub(head, slot.offset + 1, slot.offset + FINGERPRINT_LEN)
  return slot
end

local function token_in(claim)
  return string.sub(claim, 5, 20)
end

local function entry_of(slot)
  return slot.expiry and redis.call('GETRANGE', slot.key, slot.offset > 0 and '124' or '0', '-1') or ''
end

local function prefix_of(slot)
  local claimed = slot.kind ~= '-'
  return '\0' .. string.format('1%s%s%s%s%013.0f%016.0f%013.0f%013.0f%s%013.0f',
    slot.kind, claimed and slot.has_waiters and 'w' or '-',
    claimed and slot.token or NO_ID, claimed and slot.basis or NO_ID, claimed and slot.deadline or 0,
    slot.purged_at, slot.expiry or 0, slot.held_until, slot.version or NO_VERSION, slot.version_expiry)
end

-- The TTL of the Redis key, which must outlast the claim, the entry, the hold and the row version.
local function ttl_of(slot)
  local claim_ends = slot.kind ~= '-' and slot.deadline + LINGER or 0
  return format_int(math.max(claim_ends, slot.expiry or 0, slot.held_until, slot.version_expiry) - now_ms)
end

-- Whether the slot has a hold or a row version, which must survive an evict.
local function survives_evict(slot)
  return slot.held_until > 0 or slot.version_expiry > 0
end

-- Writes the slot with `entry`, or else with the entry that it has. Returns the error if Redis is
-- out of memory.
local function write_slot(slot, entry)
  local needs_no_prefix = slot.kind == '-' and slot.purged_at == 0 and not survives_evict(slot)
  local bytes = entry or entry_of(slot)
  if not needs_no_prefix then bytes = prefix_of(slot) .. bytes end
  return try_call('SET', slot.key, bytes, 'PX', ttl_of(slot))
end

-- Returns false if `version` is older than the slot's row version, and otherwise records it in
-- `slot`. A record without a row version has nil or '', and is always accepted.
local function accept_version(slot, version, ttl)
  if not version or version == '' then return true end
  if slot.version and version < slot.version then return false end
  slot.version, slot.version_expiry = version, now_ms + ttl
  return true
end

-- Stores an entry and ends any claim. It does not modify `slot`, which the caller still needs if
-- Redis is out of memory.
local function store(slot, version, ttl, entry)
  local stored = {
    key = slot.key, kind = '-', purged_at = 0, expiry = now_ms + ttl, held_until = slot.held_until, version_expiry = 0
  }
  accept_version(stored, version, ttl)
  return write_slot(stored, entry)
end

-- Removes the claim and keeps the rest. PEXPIRE comes first so that a full server accepts the SET:
-- see `script/mod.rs`. A key with a hold or a row version is overwritten and not deleted: while its
-- Cluster slot migrates, a script cannot set a key that it has deleted.
local function end_claim(slot)
  slot.kind = '-'
  if slot.expiry or survives_evict(slot) then
    redis.call('PEXPIRE', slot.key, ttl_of(slot))
    write_slot(slot)
  else
    redis.call('DEL', slot.key)
  end
end

-- Applies new deadlines, without copying the entry. Works on a full server too.
local function write_times(slot)
  redis.call('PEXPIRE', slot.key, ttl_of(slot))
  if slot.offset > 0 then redis.call('SETRANGE', slot.key, '0', prefix_of(slot)) end
end

