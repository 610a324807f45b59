#!lua
-- Adds a record to a journal and drops those past its bounds. If it runs twice, the record is there twice.
--
-- KEYS  the journal
-- ARGV  1 capacity, 2 lifetime in milliseconds, 3 epoch, 4 position, 5 record
-- Reply 0

local journal = KEYS[1]
if redis.call('TYPE', journal).ok ~= 'stream' then
  redis.call('UNLINK', journal)
end
local id = redis.call('XADD', journal, 'MAXLEN', ARGV[1], '*', 'epoch', ARGV[3], 'position', ARGV[4], 'record', ARGV[5])
local oldest = math.max(0, string.match(id, '%d+') - ARGV[2])
redis.call('XTRIM', journal, 'MINID', string.format('%.0f', oldest))
redis.call('PEXPIRE', journal, ARGV[2])
return 0
