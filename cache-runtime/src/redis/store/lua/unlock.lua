#!lua flags=allow-oom
-- Releases, rests or renews locks, each only if it is still the caller's.
--
-- KEYS  lock, ...
-- ARGV  1 the channel, 2 'release', 'rest' or 'renew', 3 the lifetime that the last two give, in
--       milliseconds, then each lock's token
-- Reply 0

local action, released = ARGV[2], {}
for i, owner in ipairs(redis.call('MGET', unpack(KEYS))) do
  local lock = KEYS[i]
  if owner == ARGV[i + 3] or owner == ARGV[i + 3] .. 'w' then
    if action == 'renew' then
      redis.call('PEXPIRE', lock, ARGV[3])
    else
      if action == 'rest' then
        redis.call('SET', lock, 'rest', 'PX', ARGV[3])
      else
        released[#released + 1] = lock
      end
      if #owner > 16 then
        redis.call('PUBLISH', ARGV[1], 'l' .. string.sub(lock, -17, -2))
      end
    end
  end
end
if #released > 0 then
  redis.call('UNLINK', unpack(released))
end
return 0
