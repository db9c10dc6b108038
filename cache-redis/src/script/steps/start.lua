-- One run takes all the steps that an instance has ready, each on one key, and then broadcasts its
-- writes. It may run twice. `session/command.rs` writes the arguments.
-- KEYS: the key of each step, and then the control hash if it is needed.
-- ARGV: the fleet's channel, the message or '', a nonce, 'clear' or '', and how many bytes of entries it
-- may publish. Then, for each series of steps of one kind: its name, the number of steps, the number of
-- arguments of each, and those.
local channel, message, nonce, clear, handover_budget = ARGV[1], ARGV[2], ARGV[3], ARGV[4], tonumber(ARGV[5])

-- A full server refuses a SET only until the first write of a script. So the steps that may take
-- memory come first, and they put off whatever a full server would accept.
local growing_steps, other_steps, put_off = {}, {}, {}

local function later(action)
  put_off[#put_off + 1] = action
end

local control
local function get_control()
  control = control or read_control(KEYS[#KEYS])
  return control
end

