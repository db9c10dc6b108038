-- Returns the first bytes of each slot, or '' for a key that is missing or of another type.
-- KEYS: the slots. ARGV: how many bytes of each.
local starts = {}
for index, key in ipairs(KEYS) do
  local start = try_call('GETRANGE', key, 0, format_int(ARGV[index] - 1))
  starts[index] = is_error(start) and '' or start
end
return starts
