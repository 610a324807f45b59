#!lua
-- Takes the locks that make one process the loader of an entry.
--
-- A lock is its owner's 16-character token, followed by 'w' once somebody waits for it; or 'rest'
-- after a failed reload, which holds off only other reloads.
--
-- KEYS  entry, lock, ...
-- ARGV  1 a lock's lifetime in milliseconds, then for each: token, '1' for a reload or '0'
-- Reply for each: {0 if taken or else the lock's remaining life, the id of the entry that is there
--       or 'foreign' if its key holds another type}

local reply = {}
for i = 1, #KEYS, 2 do
  local lock, token, is_reload = KEYS[i + 1], ARGV[i + 1], ARGV[i + 2] == '1'
  local owner, life = redis.pcall('GET', lock), 0
  if type(owner) ~= 'string' or (owner == 'rest' and not is_reload) then
    redis.call('SET', lock, token, 'PX', ARGV[1])
  elseif string.sub(owner, 1, 16) ~= token then
    life = redis.call('PTTL', lock)
    if life < 0 then
      life = 0
      redis.call('SET', lock, token, 'PX', ARGV[1])
    else
      life = life + 1
      if #owner == 16 and not is_reload then
        redis.call('SET', lock, owner .. 'w', 'KEEPTTL')
      end
    end
  end
  local id = redis.pcall('GETRANGE', KEYS[i], 18, 21)
  reply[#reply + 1] = {life, type(id) == 'string' and id or 'foreign'}
end
return reply
