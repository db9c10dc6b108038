-- Says how many replicas must have a change before it counts.
--
-- `SENTINEL FAILOVER` promotes a replica while this server still takes writes, all of which are then
-- lost. From here, that looks like a replica that has died. So after any replica has left, nothing
-- counts until the instances have had the time to learn of a new primary.
--
-- The field `replicas` of `meta` is "ID LEFT ADDRESS..": this server's replication id, when a
-- replica was last found to have left it, and the replicas that were online at the last look.

-- A replica reports once a second. One that has been silent for longer than this is not waited for.
local MAX_LAG_SECONDS = 2

-- Returns the number of replicas, or nil for `pause` microseconds after one has left.
local function replicas_to_await(pause)
  local served, info = pcall(redis.call, 'INFO', 'replication')
  if not served or type(info) ~= 'string' then return 0 end
  local id, online, in_step = string.match(info, 'master_replid:(%x+)') or '0', {}, 0
  -- The offset is 0 while a replica is still loading its first copy. The lag is the difference of
  -- two clocks, and can be -1.
  for address, offset, lag in string.gmatch(info, '(ip=[^,]+,port=%d+,)state=online,offset=(%d+),lag=(%-?%d+)') do
    online[#online + 1] = address
    if offset ~= '0' and tonumber(lag) <= MAX_LAG_SECONDS then in_step = in_step + 1 end
  end

  local stored = redis.call('HGET', meta, 'replicas')
  if not stored and #online == 0 then return 0 end
  local stored_id, left_at, before = string.match(stored or '', '^(%x+) (%d+) (.*)$')
  if stored_id ~= id then left_at, before = '0', '' end
  for address in string.gmatch(before, '%S+') do
    if not string.find(info, address, 1, true) then left_at = format_int(now_us) end
  end
  local record = id .. ' ' .. left_at .. ' ' .. table.concat(online, ' ')
  if record ~= stored then set_meta('replicas', record) end
  -- The distance either way, so that a clock that is set back does not lengthen the pause.
  return math.abs(now_us - left_at) >= tonumber(pause) and in_step or nil
end
