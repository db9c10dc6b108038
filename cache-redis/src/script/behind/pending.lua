-- Returns the token of the latest confirmed batch, and the key's sent and waiting parts.
-- ARGV: the key.
local key = ARGV[1]
local sent, waiting, sum = unpack(redis.call('HMGET', rows, 's:' .. key, 'w:' .. key, 'a:' .. key))
local parts = {}
if sent then
  table.insert(parts, part_reply(sent, read_delivery(key).amount))
end
if waiting then
  table.insert(parts, part_reply(waiting, sum or '-'))
end
return { meta_number('confirmed'), parts }
