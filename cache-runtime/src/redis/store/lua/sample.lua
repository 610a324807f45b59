#!lua flags=allow-oom
-- Removes members from a cluster's set, and picks others to look at if the set is still large. A member
-- whose score has changed has been listed again, and stays.
--
-- KEYS  1 the set
-- ARGV  1 the most members of a small set, then a fraction from 0 to 1 for each member to pick, then
--       '-', then each member to remove and its score
-- Reply {{member, score}, ...}

local set, last = KEYS[1], 2
while ARGV[last] ~= '-' do
  last = last + 1
end
for i = last + 1, #ARGV, 2 do
  if redis.call('ZMSCORE', set, ARGV[i])[1] == ARGV[i + 1] then
    redis.call('ZREM', set, ARGV[i])
  end
end
local size, picked = redis.call('ZCARD', set), {}
if size > tonumber(ARGV[1]) then
  for i = 2, last - 1 do
    local rank = math.min(math.floor(ARGV[i] * size), size - 1)
    picked[i - 1] = redis.call('ZRANGE', set, rank, rank, 'WITHSCORES')
  end
end
return picked
