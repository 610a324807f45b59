#!lua
-- Takes the locks that make one process the loader of an entry.
--
-- A lock is its owner's 16-character token, followed by 'w' once somebody waits for it; or 'rest'
-- after a failed reload, which holds off only other reloads.
--
-- KEYS  each entry, then each lock
-- ARGV  1 a lock's lifetime in milliseconds, 2 a character for each, '1' for a reload or '0', then
--       each token
-- Reply {{for each, 0 if taken or else the lock's remaining life}, {for each, the id of the entry
--       that is there or 'foreign' if its key holds another type}}; the ids are left out if none is

local function contend(lock, token, is_reload)
  local owner = redis.pcall('GET', lock)
  local is_owned = type(owner) == 'string' and (owner ~= 'rest' or is_reload)
  if is_owned and string.sub(owner, 1, 16) == token then
    return 0
  end
  local life = is_owned and redis.call('PTTL', lock) or -1
  if life < 0 then
    redis.call('SET', lock, token, 'PX', ARGV[1])
  elseif #owner == 16 and not is_reload then
    redis.call('SET', lock, owner .. 'w', 'KEEPTTL')
  end
  return life + 1
end

local count, lives, ids = #KEYS / 2, {}, {}
for i = 1, count do
  local lock, token = KEYS[count + i], ARGV[i + 2]
  lives[i] = redis.call('SET', lock, token, 'NX', 'PX', ARGV[1]) and 0
    or contend(lock, token, string.sub(ARGV[2], i, i) == '1')
end
if redis.call('EXISTS', unpack(KEYS, 1, count)) > 0 then
  for i = 1, count do
    local id = redis.pcall('GETRANGE', KEYS[i], 18, 21)
    ids[i] = type(id) == 'string' and id or 'foreign'
  end
end
return {lives, ids}
