-- One run takes all the steps that an instance has ready, each on one key, and then broadcasts its
-- writes. It may run twice. `session/command.rs` writes the arguments.
-- KEYS: the key of each step, and then the control hash if it is needed.
-- ARGV: the fleet's channel, the message or '', a nonce, 'clear' or '', and how many bytes of entries it
-- may publish. Then, for each series of steps of one kind: its name, the number of steps, the number of
-- arguments of each, their claims, the TTL of a key that holds a claim, and the arguments. The claims are
-- of equal length and joined into one string, which is empty for steps without a claim.
local handover_budget, control = ARGV[5] + 0, nil

-- The answers to a claim.
local GRANTED, FOUND, LOADING, WRITING = 0, 1, 2, 3
-- `Claim::LINGER` in milliseconds: how long a lapsed claim stays if nobody displaces it.
local LINGER = 30000

-- Tells those who may wait for a load that it has ended. format/message.rs reads the messages.
local function announce(key, token, outcome, entry)
  local LONGEST_HANDOVER, name = 8192, string.match(key, ':(.*)')
  if entry and #entry <= math.min(LONGEST_HANDOVER, handover_budget) then
    handover_budget = handover_budget - #entry
    redis.call('PUBLISH', ARGV[1], '1 loaded ' .. name .. ' ' .. token .. ' ' .. outcome .. ' ' .. entry)
  else
    redis.call('PUBLISH', ARGV[1], '1 settled ' .. name)
  end
end

