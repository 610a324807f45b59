-- Finds what the ACL forbids, of all that the cache does.
--
-- KEYS  one key of the namespace
-- ARGV  1 the channel, 2 a key that only the namespace's whole pattern covers, 3 '1' in a cluster
-- Reply {command, ...}

local key, channel = ARGV[2], ARGV[1]
local needed = {
  {'PING'}, {'PUBLISH', channel, ''}, {'SUBSCRIBE', channel},
  {'EVAL', '', '0'}, {'EVALSHA', '', '0'},
  {'GET', key}, {'MGET', key}, {'GETRANGE', key, '0', '0'}, {'SET', key, ''}, {'EXISTS', key},
  {'UNLINK', key}, {'PTTL', key}, {'PEXPIRE', key, '1'},
  {'HGET', key, ''}, {'HMGET', key, ''}, {'HGETALL', key}, {'HKEYS', key}, {'HLEN', key},
  {'HEXISTS', key, ''}, {'HSET', key, '', ''}, {'HINCRBY', key, '', '1'}, {'HDEL', key, ''},
  {'ZADD', key, '0', ''}, {'ZCARD', key}, {'ZCOUNT', key, '0', '0'}, {'ZMSCORE', key, ''},
  {'ZRANGE', key, '0', '0'}, {'ZPOPMIN', key}, {'ZREM', key, ''}, {'ZREMRANGEBYRANK', key, '0', '0'},
}
local forbidden = {}
-- A cluster that does not know ASKING never asks for it.
local knows_asking, may_ask = pcall(redis.acl_check_cmd, 'ASKING')
if ARGV[3] == '1' and knows_asking and not may_ask then
  forbidden[1] = 'ASKING'
end
local function may(...)
  local is_known, is_allowed = pcall(redis.acl_check_cmd, ...)
  return is_known and is_allowed
end
if not try('TIME') and not (may('PEXPIRETIME', key) and may('PERSIST', key)) then
  forbidden[#forbidden + 1] = 'TIME'
end
for _, command in ipairs(needed) do
  if not may(unpack(command)) then
    forbidden[#forbidden + 1] = command[1]
  end
end
return forbidden
