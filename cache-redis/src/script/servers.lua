-- Notices that a primary has restarted or been replaced, and so may have lost writes.
--
-- The field `primaries` of the control hash is "node=replication id/run id ..". The node is `self`
-- outside a Cluster.

-- Room for 32 former identities.
local RETIRED_LEN = 32 * 82
-- For this long after a change, a view with a former identity is taken to be outdated. After that it
-- counts as a new change.
local GRACE_US = 30 * 1000000

-- An instance's view of the primaries: `view.rs` writes it, and explains its parts.
local function parse_view(text)
  local view = {}
  for node, id, run, flags, uptime, slots, kept, lost_write_age in
    string.gmatch(text, '(%w+),(%x*),(%w*),(%a*),(%d*),([%d+-]*),([%x/]*),(%d*)') do
    local function has(flag) return string.find(flags, flag) ~= nil end
    view[node] = {
      id = id, run = run, slots = slots, kept = kept, uptime = tonumber(uptime),
      lost_write_age = tonumber(lost_write_age), has_control = has('c'), is_unreported = has('u'),
      is_new_connection = has('n'), was_never_promoted = has('f'),
    }
  end
  return view
end

-- Replaces the view of the server that runs this script with what it says now, if it will say.
local function refresh_own(own)
  local id, former = replication_id()
  if id and id ~= own.id then
    local served, info = pcall(redis.call, 'INFO', 'server')
    own.run = served and string.match(info, 'run_id:(%w+)') or own.run
    own.id, own.was_never_promoted, own.is_unreported = id, former == string.rep('0', 40), true
  end
  own.is_current = id ~= nil
end

-- The primaries on record. A run id is nil until a heartbeat has recorded it.
local function read_servers(control)
  -- Version 1 of the hash has the run ids in `servers`, if that was written for these primaries.
  local record = control.fields.servers_for == control.primaries and control.fields.servers or control.primaries
  local known = {}
  for node, id, run in string.gmatch(record, '(%w+)=(%x*)/?(%w*)') do
    known[node] = { id = id, run = run ~= '' and run or nil }
  end
  return known
end

-- Whether the primary that is `now` at a node still has all that the one `before` had.
local function has_lost_nothing(before, now, control)
  -- Redis takes a new replication id when it gets its first replica.
  if before.run then return before.run == now.run and (before.id == now.id or now.was_never_promoted) end
  -- The record has no run id. A replication id may be constant, so look at the server's age too.
  local has_restarted = now.uptime and now_us - (now.uptime + 2) * 1000000 > control.born
  return before.id == now.id and string.find(now.id, '[^0]') and not has_restarted
end

-- Brings `known` up to date with an instance's view. Returns the primaries that may have lost
-- writes, and the former identities if the record has changed.
local function compare(known, view, control)
  local changed_at = math.max(control.born, tonumber(control.fields.changed) or 0)
  local retired = now_us - changed_at < GRACE_US and control.retired or ''
  local suspects, newcomers, changed, joined, left, outdated = {}, {}, false, false, false, false
  local function retire(it) retired = it.id .. '/' .. (it.run or '') .. ' ' .. retired end
  local function is_retired(it)
    return string.find(retired, it.id .. '/' .. it.run .. ' ', 1, true)
      or #it.id > 1 and string.find(retired, it.id .. ' ', 1, true)
  end
  -- `ensure_epoch` records only its own server, as `self`. A Cluster's view replaces that record.
  if not view.self then known.self = nil end

  for node, now in pairs(view) do
    local before = known[node]
    if not before then
      if now.id == '' or is_retired(now) then
        outdated = true
      else
        joined, known[node] = true, now
      end
      if now.id == '' or known[node] then newcomers[node] = now end
    elseif now.id == '' or before.id == now.id and (before.run or '') == now.run then
      -- The instance cannot reach it, or it is the same.
    elseif now.is_unreported or not before.run and before.id == now.id
      or before.id ~= now.id and (now.is_current or not is_retired(now)) then
      if not has_lost_nothing(before, now, control) then suspects[node] = now end
      if before.id ~= now.id then retire(before) end
      changed, known[node] = true, now
    else
      -- This instance has yet to notice a change that is on record. It must not undo that.
      outdated = true
    end
  end
  -- Resharding only adds a primary, or only removes one. A failover does both.
  for node, before in pairs(known) do
    if not view[node] and (joined or not outdated) then
      left, known[node] = true, nil
      if joined then retire(before) end
    end
  end
  if joined and left then
    for node, now in pairs(newcomers) do suspects[node] = now end
  end
  return suspects, (changed or joined or left) and string.sub(retired, 1, RETIRED_LEN)
end

local function write_servers(control, known, retired)
  local list = {}
  for node, it in pairs(known) do list[#list + 1] = node .. '=' .. it.id .. '/' .. (it.run or '') end
  table.sort(list)
  redis.call('HSET', control.key, 'primaries', table.concat(list, ' '))
  redis.call('HDEL', control.key, 'servers', 'servers_for')
  if retired then redis.call('HSET', control.key, 'retired', retired, 'changed', format_int(now_us)) end
end

