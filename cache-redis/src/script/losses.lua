-- Decides what a loss of writes costs: the whole namespace, one shard's entries, or only a replay.
--
-- The field `losses` lists those since the stamps were last voided, as "TIME,SLOTS,KEPT ..". SLOTS
-- is `*` for the primary with the control hash, and else ranges such as `0-5460+7000-7001`. KEPT is
-- "epoch/count" of the latest write that surely remains, or empty if that is not known.

-- Past this, the namespace is cleared and the list starts anew.
local LOSSES_LEN = 4096

-- What an instance has seen of the control hash: "epoch born count time".
local function parse_seen(text)
  local epoch, born, count, time = string.match(text, '^(%x+) (%d+) (%d+) (%d+)$')
  return epoch and { epoch = epoch, born = tonumber(born), count = tonumber(count), time = tonumber(time) }
end

-- The time and the KEPT of the latest loss of exactly these slots.
local function latest_loss(losses, wanted)
  local latest, latest_kept
  for time, slots, kept in string.gmatch(losses, '(%d+),([%d+*-]+),([%x/]*)') do
    if slots == wanted then latest, latest_kept = tonumber(time), kept end
  end
  return latest, latest_kept
end

-- Returns what the control hash needs: 'clear', 'replay', or nil.
local function judge_control(control, own, is_suspect, seen, replays)
  local is_same_epoch = seen and seen.epoch == control.epoch
  -- The instance wrote to a replaced primary after this epoch had begun on the new one.
  local has_lost_write = own.lost_write_age and now_us - control.born > own.lost_write_age
  if not seen then return (is_suspect or has_lost_write) and 'clear' or nil end
  -- One of its writes got a count that had been used before, so counts no longer tell what is lost.
  local has_reused_count = seen.count > 2 ^ 52

  if not is_same_epoch then
    local will_replay = string.find(control.losses, ',*,' .. seen.epoch, 1, true) and not has_reused_count
    local is_lost_epoch = control.born < seen.born or string.find(control.losses, ',*,', 1, true)
    if is_suspect or not (will_replay and replays) and (is_lost_epoch or has_lost_write) then return 'clear' end
  elseif is_suspect or has_lost_write or control.count < seen.count then
    -- Behind a connection that stayed open, other writes may have raised the count again.
    return replays and own.is_new_connection and not has_reused_count and 'replay' or 'clear'
  end
end

-- Returns the KEPT of a new loss on a primary without the control hash, true if the namespace must
-- be cleared, or nil.
local function judge_shard(control, shard, is_suspect, replays)
  if is_suspect then
    if shard.slots == '' then return true end
    return replays and string.sub(shard.kept, 1, 16) == control.epoch and shard.kept or ''
  elseif shard.lost_write_age then
    local written = now_us - shard.lost_write_age
    local noticed, kept = latest_loss(control.losses, shard.slots)
    if noticed and noticed >= written then return nil end
    if noticed and replays and kept ~= '' then return kept end
    -- Loads may have computed other entries from those that missed this write.
    if noticed or control.born < written or control.losses ~= '' then return true end
  end
end

-- Records what the `suspects` and the instance's lost writes cost. Says whether it has cleared.
local function record_losses(control, view, suspects, seen, replays, nonce)
  -- The new primary's clock may be behind the one by which the entries were timed.
  local time = format_int(math.max(now_us, seen and seen.time or 0))
  local losses, clears, replays_all = control.losses, false, false
  for node, primary in pairs(view) do
    if primary.has_control then
      local need = judge_control(control, primary, suspects[node], seen, replays)
      clears, replays_all = clears or need == 'clear', need == 'replay'
    else
      local kept = judge_shard(control, primary, suspects[node], replays and seen)
      clears = clears or kept == true
      if type(kept) == 'string' then losses = losses .. time .. ',' .. primary.slots .. ',' .. kept .. ' ' end
    end
  end
  if replays_all then losses = losses .. time .. ',*,' .. control.epoch .. '/' .. format_int(control.count) .. ' ' end

  if clears or #losses > LOSSES_LEN then
    begin_epoch(control, nonce, nonce)
    return true
  end
  if replays_all then begin_epoch(control, nonce, control.generation) end
  if losses ~= control.losses then
    control.losses = losses
    redis.call('HSET', control.key, 'losses', losses)
  end
  return false
end

