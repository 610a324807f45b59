#!lua flags=allow-oom
-- Takes members out of cluster sets. If it runs twice, the entries of the first run only expire later.
--
-- KEYS  set, ...
-- ARGV  for each: how many
-- Reply for each: {members left, {member, expiry in milliseconds, ...}}

local reply = {}
for i, set in ipairs(KEYS) do
  local popped = redis.pcall('ZPOPMIN', set, ARGV[i])
  for j = 2, #popped, 2 do
    popped[j] = math.max(0, popped[j])
  end
  reply[i] = #popped == 0 and {0, {}} or {redis.call('ZCARD', set), popped}
end
return reply
