-- Runs the steps. It takes those on the usual forms of a slot itself, by comparing what the slot holds
-- with the step's claim. It leaves any other to the general step, also if a SET fails.
--
-- Most of a run's time goes to making and collecting Lua's tables, strings and functions, so this and the
-- broadcast make as few as they can. The nils give `answers` room for most runs from the start.
local KEYS, ARGV, call, try, sub, find = KEYS, ARGV, redis.call, redis.pcall, string.sub, string.find
local answers = { nil, nil, nil, nil, nil, nil, nil, nil, nil, nil, nil, nil, nil, nil, nil, nil }

local done, at, plan_at, general = 0, 4, 19, nil
while plan_at <= #plan do
  local _, colon, name, steps, arity, claim_ttl, claim_len = find(plan, '^([%l_]+),(%d+),(%d),(%d+),(%d+):', plan_at)
  steps, arity, claim_len, plan_at = steps + 0, arity + 0, claim_len + 0, colon + 1
  local stores, is_load, are_deleted = name == 'fill' or name == 'put', name == 'load', name == 'evict'
  local contents = (stores or is_load) and call('MGET', unpack(KEYS, done + 1, done + steps))
  if are_deleted then
    if general then general() end
    -- Only a slot with a prefix can have something that survives.
    for index = done + 1, done + steps do
      local start = try('GETRANGE', KEYS[index], '0', '1')
      if start == '\0001' or start.err then are_deleted = false end
    end
    if are_deleted then call('DEL', unpack(KEYS, done + 1, done + steps)) end
  end

  for index = 1, steps do
    local key, content, answer = KEYS[done + index], contents and contents[index], nil
    local is_hit = is_load and content and string.byte(content) ~= 0
    local claim = not is_hit and sub(plan, plan_at, plan_at + claim_len - 1)
    if is_hit then
      answer = content
    elseif are_deleted then
      answer = 0
    elseif stores and content and sub(content, 1, 20) == claim then
      answer = not try('SET', key, ARGV[at + 1], 'PX', ARGV[at]).err and 1
    elseif name == 'fill' then
      local token = sub(claim, 5)
      if not content or sub(content, 5, 20) ~= token then
        answer = 0
      elseif sub(content, 1, 4) == '\0002Lw' then
        answer = not try('SET', key, ARGV[at + 1], 'PX', ARGV[at]).err and 1
      end
      if answer then announce(key, token, answer == 1 and 'stored' or 'refused', ARGV[at + 1]) end
    elseif is_load and content then
      -- A live claim of another load with the same basis is worth waiting for. After a general step,
      -- `content` may no longer be the claim that is there.
      local token = sub(content, 5, 20)
      local is_alike = not general and sub(content, 21) == sub(claim, 21) and find(content, '^%z2L[-w]%x+$')
      if is_alike and token ~= sub(claim, 5, 20) and call('PTTL', key) > LINGER then
        -- If a full server refuses the mark, the waiter finds out by polling.
        if sub(content, 4, 4) == '-' then try('SETRANGE', key, '3', 'w') end
        answer = { LOADING, token }
      end
    elseif is_load or name == 'begin_put' then
      local reply = try('SET', key, claim, 'NX', 'PX', claim_ttl)
      answer = reply and reply.ok and GRANTED
    end
    if not answer then
      general = general or define_general_steps(announce)
      answer = general(name, key, claim, claim_ttl, unpack(ARGV, at, at + arity - 1))
    end
    answers[done + index], at, plan_at = answer, at + arity, plan_at + claim_len
  end
  done = done + steps
end
if general then general() end

