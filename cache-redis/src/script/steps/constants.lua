-- The answers to a claim.
local GRANTED, FOUND, LOADING, WRITING = 0, 1, 2, 3
-- `Claim::LINGER` in milliseconds: how long a lapsed claim stays if nobody displaces it.
local LINGER = 30000

