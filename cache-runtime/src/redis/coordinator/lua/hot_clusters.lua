#!lua flags=allow-oom
-- Hands in a process's counts for a census, in place of its earlier ones.
--
-- KEYS  the census
-- ARGV  1 the process, 2 its report
-- Reply 0

redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
redis.call('PEXPIRE', KEYS[1], 30000)
return 0
