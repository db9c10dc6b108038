-- The control hash has a namespace's epoch, count (of broadcasts), born (when the epoch began),
-- generation (of its stamps), the fields of `topology/failover/record.rs`, and lease:<instance>,
-- which is "expiry.scope". The leases are in the same key so that Redis cannot lose them and keep the epoch.

local function as_id(text)
  return text and #text == 16 and string.find(text, '^%x+$') and text
end

local function as_count(text)
  return text and string.find(text, '^%d+$') and tonumber(text)
end

-- In the result, `epoch` is nil if the hash is missing or malformed. Every broadcast calls this, so the
-- table of fields starts with room for them.
local function read_control(key)
  local fields = { epoch = nil, generation = nil, count = nil, born = nil, primaries = nil }
  local reply, leases = try_call('HGETALL', key), {}
  for index = 1, #reply, 2 do
    local holder = #reply[index] == 22 and string.match(reply[index], '^lease:(%x+)$')
    if holder then
      local expiry, scope = string.match(reply[index + 1], '^(%d*)%.?(%d*)')
      leases[holder] = { expiry = tonumber(expiry) or 0, scope = scope }
    else
      fields[reply[index]] = reply[index + 1]
    end
  end
  local epoch, generation = as_id(fields.epoch), as_id(fields.generation)
  local count, born = as_count(fields.count), as_count(fields.born)
  if not (epoch and generation and count and born) or count > 2 ^ 52 then
    return { key = key, leases = {}, fields = {} }
  end
  return {
    key = key, epoch = epoch, generation = generation, count = count, born = born, leases = leases, fields = fields
  }
end
