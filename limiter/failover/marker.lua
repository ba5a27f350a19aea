-- Returns consistentSince. If that equals ARGV[1], the epoch's blocks are restored.
-- It always writes, so it also probes a Redis that is out of memory.
blocksRestored = tonumber(ARGV[1]) == consistentSince and 1 or blocksRestored
call('SET', KEYS[#KEYS], marker:sub(1, 16) .. pack('<d', blocksRestored) .. marker:sub(25), 'KEEPTTL')
return consistentSince
