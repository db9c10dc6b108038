-- Runs the steps. It takes those on the usual forms of a slot itself, by comparing what the slot holds
-- with the step's claim. It leaves any other to the general step, also if a SET fails.
local KEYS, ARGV, call, try, sub, byte = KEYS, ARGV, redis.call, redis.pcall, string.sub, string.byte
-- The most keys in one command, since `unpack` has a limit.
local KEYS_AT_ONCE = 128

local answers, done, at, general = {}, 0, 6, nil
while ARGV[at] do
  local name, steps, arity, claims, claim_ttl = ARGV[at], ARGV[at + 1] + 0, ARGV[at + 2] + 0, ARGV[at + 3], ARGV[at + 4]
  local last, claim_len, claim_at = done + steps, #claims / steps, 1
  local stores, is_load, is_evict = name == 'fill' or name == 'put', name == 'load', name == 'evict'
  if is_evict and general then general() end
  at = at + 5
  while done < last do
    local count = math.min(last - done, KEYS_AT_ONCE)
    local contents = (stores or is_load) and call('MGET', unpack(KEYS, done + 1, done + count))
    local to_delete = is_evict and {}
    for index = 1, count do
      local key, content, answer = KEYS[done + index], contents and contents[index], nil
      if is_load and content and byte(content) ~= 0 then
        answer = content
      elseif is_evict then
        -- Only a slot with a prefix can have something that survives.
        local start = try('GETRANGE', key, '0', '1')
        if start ~= '\0001' and not start.err then to_delete[#to_delete + 1], answer = key, 0 end
      else
        local claim = sub(claims, claim_at, claim_at + claim_len - 1)
        if stores and content and sub(content, 1, 20) == claim then
          answer = try('SET', key, ARGV[at + 1], 'PX', ARGV[at]).ok and 1
        elseif name == 'fill' then
          local token = sub(claim, 5)
          if not content or sub(content, 5, 20) ~= token then
            answer = 0
          elseif sub(content, 1, 4) == '\0002Lw' then
            answer = try('SET', key, ARGV[at + 1], 'PX', ARGV[at]).ok and 1
          end
          if answer then announce(key, token, answer == 1 and 'stored' or 'refused', ARGV[at + 1]) end
        elseif is_load and content and not general then
          -- A live claim of another load with the same basis is worth waiting for. After a general step,
          -- `content` may no longer be the claim that is there.
          local mark, token = string.match(content, '^%z2L([-w])(%x+)' .. sub(claim, 21) .. '$')
          if token and #token == 16 and token ~= sub(claim, 5, 20) and call('PTTL', key) > LINGER then
            if mark == '-' then try_call('SETRANGE', key, '3', 'w') end
            answer = { LOADING, token }
          end
        elseif is_load and not content or name == 'begin_put' then
          local reply = try('SET', key, claim, 'NX', 'PX', claim_ttl)
          if reply and reply.ok then answer = GRANTED end
        end
      end
      if not answer then
        general = general or define_general_steps()
        answer = general(name, key, sub(claims, claim_at, claim_at + claim_len - 1), claim_ttl, unpack(ARGV, at, at + arity - 1))
      end
      answers[done + index], at, claim_at = answer, at + arity, claim_at + claim_len
    end
    if to_delete and to_delete[1] then call('DEL', unpack(to_delete)) end
    done = done + count
  end
end
if general then general() end

