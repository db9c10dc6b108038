-- Asks for the claim on each of some distinct slots. `Intent` in cache-core has the rules.
-- KEYS: the slots. ARGV, for each: the kind (L or P), '-', the token, the basis and the ttl, as a
-- prefix has them; and then '=' and the fingerprint that the caller saw, if it saw one.
local GRANTED, FOUND, LOADING, WRITING = 0, 1, 2, 3

-- Marking these comes last: after its PEXPIRE, a full server would grant every further claim.
local waited_for = {}

local function claim(key, request)
  local kind, token, basis = string.sub(request, 1, 1), string.sub(request, 3, 18), string.sub(request, 19, 34)
  local ttl, seen = string.sub(request, 35, 47), #request > 47 and string.sub(request, 49) or nil
  local slot = read_slot(key)
  if kind == 'L' then
    if slot.expiry and slot.fingerprint ~= seen then
      return { FOUND, entry_of(slot), slot.purged_at }
    end
    local live = slot.kind ~= '-' and slot.deadline > now_ms
    if slot.held_until > 0 or live and slot.kind == 'P' then return WRITING end
    if live and slot.basis == basis and slot.token ~= token then
      if not slot.has_waiters then waited_for[#waited_for + 1] = slot end
      return { LOADING, slot.token }
    end
  end
  -- Callers that waited for a displaced claim now wait for this one, so `has_waiters` is kept.
  slot.kind, slot.token, slot.basis, slot.deadline = kind, token, basis, now_ms + ttl
  return is_error(write_slot(slot)) and NO_ROOM or GRANTED
end

-- Most slots are empty, and then one command does it all.
local last_ttl, rest_of_prefix, key_ttl
local function claim_if_empty(key, request)
  if #request > 47 then return false end
  local ttl = string.sub(request, 35, 47)
  if ttl ~= last_ttl then
    last_ttl, key_ttl = ttl, format_int(ttl + LINGER)
    rest_of_prefix = string.format('%013.0f', now_ms + ttl) .. string.rep('0', PREFIX_LEN - 49)
  end
  local reply = try_call('SET', key, '\0' .. '1' .. string.sub(request, 1, 34) .. rest_of_prefix, 'NX', 'PX', key_ttl)
  return reply and not is_error(reply)
end

local answers = {}
for index, key in ipairs(KEYS) do
  answers[index] = claim_if_empty(key, ARGV[index]) and GRANTED or claim(key, ARGV[index])
end
for _, slot in ipairs(waited_for) do
  slot.has_waiters = true
  write_prefix(slot)
end
return answers
