-- Reads the time and the value of every key. Every script starts here.
local KEYS, pack, read, call = KEYS, struct.pack, struct.unpack, redis.call

local clock = redis.call('TIME')
local now = clock[1] * 1e6 + clock[2]

-- A slot holds its key's value, or false, until its part of the reply replaces that.
local slots = call('MGET', unpack(KEYS))

-- An extension may set these. A change of generation sends each key through the
-- general path once, as does a missing key whose rules look back before completeSince.
local generation, completeSince = 0, 0
