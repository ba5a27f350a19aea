-- Deletes KEYS[1] if its value is still ARGV[1].
if redis.call('MGET', KEYS[1])[1] == ARGV[1] then
  redis.call('DEL', KEYS[1])
end
return 0
