-- One run takes all the steps that an instance has ready, each on one key, and then broadcasts its
-- writes. It may run twice. `session/command.rs` writes the arguments.
-- KEYS: the key of each step, and then the control hash if it is needed.
-- ARGV: the fleet's channel, the message or '', the plan, and then the arguments of each step. Without a
-- channel, it returns the messages for waiters after its answers, and the client publishes them.
-- The plan is one argument, since each costs the client and Redis about as much as a step does. It begins
-- with a nonce of 16 digits, then 'c' if the write clears the namespace, then 'h' if fills may publish their
-- entries. '-' stands for no. Each series of up to 128 steps of one kind follows as
--   name,steps,arguments of each,TTL of a key that holds a claim,length of a claim:claims
local plan = ARGV[3]
-- How many more bytes of entries this run may publish.
local handover_budget = string.sub(plan, 18, 18) == 'h' and 32768 or 0
local unpublished

-- Tells those who may wait for a load that it has ended. format/message.rs reads the messages.
local function announce(key, token, outcome, entry)
  local LONGEST_HANDOVER, name, message = 8192, string.match(key, ':(.*)'), nil
  if entry and #entry <= math.min(LONGEST_HANDOVER, handover_budget) then
    handover_budget = handover_budget - #entry
    message = '1 loaded ' .. name .. ' ' .. token .. ' ' .. outcome .. ' ' .. entry
  else
    message = '1 settled ' .. name
  end
  if ARGV[1] ~= '' then return redis.call('PUBLISH', ARGV[1], message) end
  unpublished = unpublished or {}
  unpublished[#unpublished + 1] = message
end

