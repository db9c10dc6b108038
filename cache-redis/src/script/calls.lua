-- What every script needs to call Redis.

-- The answer for a key that Redis had no memory for.
local NO_ROOM = -1

-- A whole number in decimal. Lua itself would write a large one with an exponent.
local function format_int(number)
  return string.format('%.0f', number)
end

-- Whether a reply of `try_call` or `redis.pcall` is an error.
local function is_error(reply)
  return type(reply) == 'table' and reply.err ~= nil
end

-- Runs a command, and returns its error if Redis is out of memory or the key has another type. Any
-- other error ends the script, so that no caller is told of a change that was not made. Such a
-- command has had no effect, and is repeated only to raise the error in each server's own way.
local function try_call(...)
  local reply = redis.pcall(...)
  if is_error(reply) and not string.find(reply.err, 'OOM') and not string.find(reply.err, 'WRONGTYPE') then
    return redis.call(...)
  end
  return reply
end
