-- Returns the backlog's size, the number of dead letters, the oldest write's age and sequence, and
-- an upper bound on all sequences so far.
local oldest = first_score(backlog)
return {
  redis.call('ZCARD', backlog),
  redis.call('ZCARD', dead),
  oldest and math.max(now_us - oldest, 0) or 0,
  oldest or false,
  math.max(now_us, meta_number('latest')),
}
