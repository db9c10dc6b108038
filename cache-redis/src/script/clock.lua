-- The start of every script: Redis's time, and what several of them use.
local time = redis.call('TIME')
local now_us = time[1] * 1000000 + time[2]
local now_ms = math.floor(now_us / 1000)

-- The answer for a key that Redis had no memory for.
local NO_ROOM = -1

-- A whole number in decimal. Lua itself would write a large one with an exponent.
local function format_int(number)
  return string.format('%.0f', number)
end

-- Whether a reply of `redis.pcall` is an error.
local function is_error(reply)
  return type(reply) == 'table' and reply.err ~= nil
end

