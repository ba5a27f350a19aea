-- Replaces one breaker's entry if it is unchanged. Returns 1 if it did.
-- KEYS[1]  the hash of all breakers
-- ARGV[1]  the breaker's name
-- ARGV[2]  the TTL of the hash, in seconds
-- ARGV[3]  the entry that the caller read, or '' for none
-- ARGV[4]  the new entry
if (redis.call('HGET', KEYS[1], ARGV[1]) or '') ~= ARGV[3] then
  return 0
end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[4])
redis.call('EXPIRE', KEYS[1], ARGV[2])
return 1
