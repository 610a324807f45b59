#!lua flags=allow-oom
-- Removes members from a cluster's set, and picks others to look at if the set is still large.
--
-- KEYS  1 the set
-- ARGV  1 the most members of a small set, then a fraction from 0 to 1 for each member to pick, then
--       '-', then the members to remove
-- Reply {member, ...}

local set, last = KEYS[1], 2
while ARGV[last] ~= '-' do
  last = last + 1
end
if #ARGV > last then
  redis.call('ZREM', set, unpack(ARGV, last + 1))
end
local size, picked = redis.call('ZCARD', set), {}
if size > tonumber(ARGV[1]) then
  for i = 2, last - 1 do
    local rank = math.min(math.floor(ARGV[i] * size), size - 1)
    picked[i - 1] = redis.call('ZRANGE', set, rank, rank)[1]
  end
end
return picked
