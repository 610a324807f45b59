-- Records which workers a process runs, so that they are missed if it dies. With a second key, it also
-- hands in the process's report for a census, in place of its earlier one.
--
-- KEYS  workers  hash: "<role> <name>" -> "<time in milliseconds> <process>"
--       census   hash: process -> its report
-- ARGV  1 the process, 2 its report, then "<role> <name>" for each worker
-- Reply 0

local MAX_WORKERS = 1024
local workers, census = KEYS[1], KEYS[2]
for i = 3, #ARGV do
  if redis.call('HLEN', workers) < MAX_WORKERS or redis.call('HEXISTS', workers, ARGV[i]) == 1 then
    redis.call('HSET', workers, ARGV[i], string.format('%.0f %s', read_clock(workers) / 1000, ARGV[1]))
  end
end
if census then
  redis.call('HSET', census, ARGV[1], ARGV[2])
  redis.call('PEXPIRE', census, 30000)
end
return 0
