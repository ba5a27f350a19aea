-- Returns one breaker's entry, and the server's clock in Unix microseconds.
-- KEYS[1]  the hash of all breakers
-- ARGV[1]  the breaker's name
-- ARGV[2]  the TTL of the hash, in seconds
local data = redis.pcall('HGET', KEYS[1], ARGV[1])
if type(data) == 'table' then
  -- The key holds a value of another type.
  redis.call('DEL', KEYS[1])
  data = false
end
redis.call('EXPIRE', KEYS[1], ARGV[2])
local now = redis.call('TIME')
return { data or '', now[1] .. string.format('%06d', tonumber(now[2])) }
