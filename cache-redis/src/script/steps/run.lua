-- Runs the steps, and returns an answer for each, and then the receipt if there is a message.

-- The most keys in one command, since `unpack` has a limit.
local KEYS_AT_ONCE = 128
-- These steps are given what their slots held just before, which one MGET reads for many.
local TAKES_CONTENT = { load = true, fill = true, put = true }

local function catch_up()
  for _, action in ipairs(put_off) do action() end
  put_off = {}
end

local answers, done, at = {}, 0, 6
while ARGV[at] do
  local name, last, arity = ARGV[at], done + tonumber(ARGV[at + 1]), tonumber(ARGV[at + 2])
  local step = growing_steps[name]
  if not step then
    catch_up()
    step = other_steps[name]
  end
  at = at + 3
  while done < last do
    local count = math.min(last - done, KEYS_AT_ONCE)
    local contents = TAKES_CONTENT[name] and redis.call('MGET', unpack(KEYS, done + 1, done + count)) or {}
    for index = 1, count do
      answers[done + index] = step(KEYS[done + index], contents[index], ARGV[at], ARGV[at + 1], ARGV[at + 2], ARGV[at + 3])
      at = at + arity
    end
    if to_delete[1] then
      redis.call('DEL', unpack(to_delete))
      to_delete = {}
    end
    done = done + count
  end
end
catch_up()
return { answers, message ~= '' and broadcast() or nil }
