#!lua flags=no-writes
-- Finds what the ACL forbids, of all that the cache does.
--
-- KEYS  one key of the namespace
-- ARGV  1 the channel, 2 a key that only the namespace's whole pattern covers, 3 '1' in a cluster
-- Reply {command, ...}

local key, channel = ARGV[2], ARGV[1]
local needed = {
  {'INFO', 'replication'}, {'TIME'}, {'PING'}, {'PUBLISH', channel, ''}, {'SUBSCRIBE', channel},
  {'EVAL', '', '0'}, {'EVALSHA', '', '0'},
  {'GET', key}, {'MGET', key}, {'GETRANGE', key, '0', '0'}, {'SET', key, ''}, {'EXISTS', key},
  {'UNLINK', key}, {'PTTL', key}, {'PEXPIRE', key, '1'},
  {'HGET', key, ''}, {'HMGET', key, ''}, {'HGETALL', key}, {'HKEYS', key}, {'HLEN', key},
  {'HEXISTS', key, ''}, {'HSET', key, '', ''}, {'HINCRBY', key, '', '1'}, {'HDEL', key, ''},
  {'ZADD', key, '0', ''}, {'ZCARD', key}, {'ZCOUNT', key, '0', '0'}, {'ZMSCORE', key, ''},
  {'ZRANGE', key, '0', '0'}, {'ZPOPMIN', key}, {'ZREM', key, ''}, {'ZREMRANGEBYRANK', key, '0', '0'},
}
if ARGV[3] == '1' then
  needed[#needed + 1] = {'ASKING'}
end
local forbidden = {}
for _, command in ipairs(needed) do
  local is_known, is_allowed = pcall(redis.acl_check_cmd, unpack(command))
  if not (is_known and is_allowed) then
    forbidden[#forbidden + 1] = command[1]
  end
end
return forbidden
