-- Ends the claim on each of some distinct slots, with a fill or without. Returns for each whether it
-- stored, or NO_ROOM.
-- KEYS: the slots. ARGV: the channel and the start of the message for those who wait; then for each
-- slot the token, version, ttl and entry. The last three are empty for a release.
local channel, message = ARGV[1], ARGV[2]

-- Ending these comes last: after that, a full server would accept every further fill.
local unfilled, waited_for = {}, {}

local function settle(key, token, version, ttl, entry)
  if entry ~= '' and version == '' and is_plain_claim(key, token) then
    if not is_error(try_call('SET', key, entry, 'PX', ttl)) then return 1 end
  end
  local slot = read_slot(key)
  if slot.token ~= token then return 0 end
  if slot.has_waiters then waited_for[#waited_for + 1] = key end
  local filled = entry ~= '' and accept_version(slot, version, ttl) and store(slot, version, ttl, entry)
  if filled and not is_error(filled) then return 1 end
  unfilled[#unfilled + 1] = key
  return filled and NO_ROOM or 0
end

local answers = {}
for index, key in ipairs(KEYS) do
  answers[index] = settle(key, unpack(ARGV, 4 * index - 1, 4 * index + 2))
end
-- They are read again, so that an old entry does not get the row version that `accept_version` has set.
for _, key in ipairs(unfilled) do end_claim(read_slot(key)) end
for _, key in ipairs(waited_for) do
  redis.call('PUBLISH', channel, message .. string.match(key, ':(.*)'))
end
return answers
