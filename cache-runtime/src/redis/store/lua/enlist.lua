-- Adds entries to cluster sets, scored by expiry. A set lives as long as its longest entry, and each
-- write prunes some of its expired members.
--
-- KEYS  set, ...
-- ARGV  for each: member, lifetime in milliseconds
-- Reply 0

local now = math.floor(read_clock(KEYS[1]) / 1000)
local members, longest = {}, {}
for i, set in ipairs(KEYS) do
  local life, list = tonumber(ARGV[2 * i]), members[set] or {}
  list[#list + 1] = string.format('%.0f', now + life)
  list[#list + 1] = ARGV[2 * i - 1]
  members[set], longest[set] = list, math.max(life, longest[set] or 0)
end
for _, set in ipairs(KEYS) do
  local list = members[set]
  if list then
    members[set] = nil
    local life = redis.call('PTTL', set)
    if life ~= -2 then
      local expired = redis.pcall('ZCOUNT', set, '-inf', now)
      if type(expired) ~= 'number' then
        redis.call('UNLINK', set)
        life = -2
      elseif expired > 0 then
        redis.call('ZREMRANGEBYRANK', set, 0, math.min(expired, 64 + #list) - 1)
      end
    end
    redis.call('ZADD', set, unpack(list))
    -- Pruning may have emptied the set, and its expiry with it, so the expiry is always set.
    redis.call('PEXPIRE', set, string.format('%.0f', math.max(life, longest[set])))
  end
end
return 0
