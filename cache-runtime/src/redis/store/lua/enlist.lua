-- Adds entries to cluster sets, scored by expiry. A set lives as long as its longest entry, and each
-- write prunes some of its expired members.
--
-- KEYS  set, ...
-- ARGV  for each: member, lifetime in milliseconds
-- Reply 0

local now = math.floor(read_clock(KEYS[1]) / 1000)
local members, longest = {}, {}
for i, set in ipairs(KEYS) do
  local life, list = ARGV[2 * i], members[set] or {}
  list[#list + 1] = string.format('%d', now + life)
  list[#list + 1] = ARGV[2 * i - 1]
  members[set] = list
  if not longest[set] or tonumber(life) > tonumber(longest[set]) then
    longest[set] = life
  end
end
for set, list in pairs(members) do
  if type(redis.pcall('ZADD', set, unpack(list))) ~= 'number' then
    redis.call('UNLINK', set)
    redis.call('ZADD', set, unpack(list))
  end
  -- A set that has no expiry yet is new, and so has nothing to prune.
  if redis.call('PEXPIRE', set, longest[set], 'NX') == 0 then
    redis.call('PEXPIRE', set, longest[set], 'GT')
    local expired = redis.call('ZCOUNT', set, '-inf', now)
    if expired > 0 then
      redis.call('ZREMRANGEBYRANK', set, 0, math.min(expired, 64 + #list) - 1)
    end
  end
end
return 0
