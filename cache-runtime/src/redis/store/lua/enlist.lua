#!lua
-- Adds entries to cluster sets, scored by expiry. A set lives as long as its longest entry, and each
-- write prunes some of its expired members.
--
-- KEYS  set, ...
-- ARGV  1 the time in milliseconds, then for each set: the longest lifetime, the number of members, and
--       each one's expiry and name
-- Reply 0

local last = 1
for _, set in ipairs(KEYS) do
  local life, count, first = ARGV[last + 1], tonumber(ARGV[last + 2]), last + 3
  last = first + 2 * count - 1
  if type(redis.pcall('ZADD', set, unpack(ARGV, first, last))) ~= 'number' then
    redis.call('UNLINK', set)
    redis.call('ZADD', set, unpack(ARGV, first, last))
  end
  -- A set that has no expiry yet is new, and so has nothing to prune.
  if redis.call('PEXPIRE', set, life, 'NX') == 0 then
    redis.call('PEXPIRE', set, life, 'GT')
    local expired = redis.call('ZCOUNT', set, '-inf', ARGV[1])
    if expired > 0 then
      redis.call('ZREMRANGEBYRANK', set, 0, math.min(expired, 64 + 2 * count) - 1)
    end
  end
end
return 0
