-- Finds the restarts and failovers that leave a server's replication id as it was, or that a proxy
-- hides. Release 1 knows nothing of this, so none of it may go in the field `primaries`.

-- Records an instance's view, "node=replication id/run id ..", and says whether it shows a restart
-- that `record_primaries` cannot see. The record has each node's former run id as a third part.
local function record_runs(control, text)
  local known, list, restarted = {}, {}, false
  for node, id, run, former in string.gmatch(control.runs or '', '(%w+)=(%x+)/(%w+)/(%w*)') do
    known[node] = { id = id, run = run, former = former }
  end
  for node, id, run in string.gmatch(text, '(%w+)=(%x+)/(%w+)') do
    local before = known[node]
    if not before then
      -- Whoever began this epoch recorded nothing that a restart would have changed.
      restarted = restarted or not string.find(id, '[^0]')
      known[node] = { id = id, run = run, former = '' }
    elseif before.run == run then
      before.id = id
    elseif before.former ~= run or now_us - control.born >= GRACE_US then
      restarted = restarted or before.id == id
      known[node] = { id = id, run = run, former = before.run }
    end
  end
  for node in pairs(parse_primaries(control.primaries)) do
    local it = known[node]
    if it then list[#list + 1] = node .. '=' .. it.id .. '/' .. it.run .. '/' .. it.former end
  end
  table.sort(list)
  local runs = table.concat(list, ' ')
  if runs ~= (control.runs or '') then redis.call('HSET', control.key, 'runs', runs) end
  return restarted
end

-- Whether the hash is behind what the instance has seen of it, which is "epoch born count".
local function went_back(control, seen)
  local epoch, born, count = string.match(seen, '^(%x+) (%d+) (%d+)$')
  if not epoch then return false end
  if epoch == control.epoch then return control.count < tonumber(count) end
  return control.born < tonumber(born)
end

