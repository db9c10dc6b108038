-- A primary can lose writes when it restarts or when a replica is promoted in its place, and both
-- change the replication id. A list of primaries is "node=id node=id". The id is empty for a node
-- that the instance cannot reach, and the node is `self` outside a Cluster.

-- Room for 64 former ids, of 40 digits and a space each.
local RETIRED_LEN = 64 * 41
-- For this long after an epoch begins, a view with a retired id is taken to be outdated. After that
-- it counts as a new change.
local GRACE_US = 30 * 1000000

local function parse_primaries(text)
  local primaries = {}
  for node, id in string.gmatch(text, '(%w+)=(%x*)') do primaries[node] = id end
  return primaries
end

-- Records an instance's view of the primaries, and says whether it shows a restart or a failover.
-- `is_current` says that the script has just read the view itself.
local function record_primaries(control, text, is_current)
  local known, view = parse_primaries(control.primaries), parse_primaries(text)
  -- `ensure_epoch` records only its own server, as `self`. A Cluster's view replaces that record.
  if not view.self then known.self = nil end

  local restarted, joined, left, outdated
  local retired = now_us - control.born < GRACE_US and control.retired or ''
  for node, id in pairs(view) do
    if id == '' or id == known[node] then
      outdated = outdated or not known[node]
    elseif not is_current and #id > 1 and string.find(retired, id, 1, true) then
      -- This instance has yet to notice a change that is on record. It must not undo that.
      outdated = true
    elseif known[node] then
      restarted, retired, known[node] = true, known[node] .. ' ' .. retired, id
    else
      joined, known[node] = true, id
    end
  end
  -- Resharding only adds a primary, or only removes one. A failover does both.
  for node, id in pairs(known) do
    if not view[node] and (joined or not outdated) then
      left, known[node] = true, nil
      if joined then retired = id .. ' ' .. retired end
    end
  end

  if restarted or joined or left then
    local list = {}
    for node, id in pairs(known) do list[#list + 1] = node .. '=' .. id end
    table.sort(list)
    control.primaries = table.concat(list, ' ')
    redis.call('HSET', control.key, 'primaries', control.primaries, 'retired', string.sub(retired, 1, RETIRED_LEN))
  end
  return restarted or (joined and left)
end

