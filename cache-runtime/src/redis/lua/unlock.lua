-- Releases, rests or renews locks, each only if it is still the caller's.
--
-- KEYS  lock, ...
-- ARGV  1 the channel, 2 a lock's lifetime and 3 a rest's, in milliseconds, then for each: token, action
-- Reply 0

for i, lock in ipairs(KEYS) do
  local token, action = ARGV[2 * i + 2], ARGV[2 * i + 3]
  if action == 'renew' then
    if owner_if(lock, token) then
      redis.call('PEXPIRE', lock, ARGV[2])
    end
  elseif release(lock, token) and action == 'rest' then
    redis.call('SET', lock, 'rest', 'PX', ARGV[3])
  end
end
return 0
