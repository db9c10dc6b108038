-- The steps of `Maintenance` in cache-core that act on a slot.
function other_steps.renew(key, _, _, token, ttl)
  local slot = read_slot(key)
  if slot.token == token then
    slot.deadline = now_ms + ttl
    write_times(slot)
  end
  return 0
end

function other_steps.touch(key, _, _, ttl)
  local slot = read_slot(key)
  if slot.expiry and slot.expiry < now_ms + ttl then
    slot.expiry = now_ms + ttl
    if slot.version then slot.version_expiry = slot.expiry end
    write_times(slot)
  end
  return 0
end

-- Keeps a hold or a row version. Returns whether an entry of `large_len` stays.
function other_steps.trim(key, _, _, max_len, large_len)
  local slot = read_slot(key)
  local function is_longer_than(length)
    local next_byte = format_int(slot.offset + length)
    return slot.expiry and redis.call('GETRANGE', key, next_byte, next_byte) ~= ''
  end
  if is_longer_than(max_len) then
    slot.expiry = nil
    end_claim(slot)
  end
  return is_longer_than(large_len) and 1 or 0
end

