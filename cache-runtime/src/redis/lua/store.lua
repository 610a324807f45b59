-- Stores entries, and releases their locks.
--
-- KEYS  entry, lock, ...
-- ARGV  1 the channel, then for each: record, lifetime in milliseconds, token
-- Reply 0

for i = 1, #KEYS / 2 do
  redis.call('SET', KEYS[2 * i - 1], ARGV[3 * i - 1], 'PX', ARGV[3 * i])
  release(KEYS[2 * i], ARGV[3 * i + 1])
end
return 0
