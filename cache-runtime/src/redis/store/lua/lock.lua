#!lua
-- Takes the locks that make one process the loader of an entry.
--
-- A lock is its owner's 16-character token, followed by 'w' once somebody waits for it; or 'rest'
-- for a moment after a load has failed.
--
-- KEYS  each entry, then each lock
-- ARGV  1 a lock's lifetime in milliseconds, then each token
-- Reply {{for each, nil if taken or else {the lock's owner, its remaining life}}, {for each, the id of
--       the entry that is there or 'foreign' if its key holds another type}}; the ids are left out if none is

local function contend(lock, token)
  local owner = redis.pcall('GET', lock)
  local life = type(owner) == 'string' and redis.call('PTTL', lock) or -1
  if life < 0 then
    redis.call('SET', lock, token, 'PX', ARGV[1])
    return false
  elseif string.sub(owner, 1, 16) == token then
    return false
  elseif #owner == 16 then
    redis.call('SET', lock, owner .. 'w', 'KEEPTTL')
  end
  return {string.sub(owner, 1, 16), life + 1}
end

local count, owners, ids = #KEYS / 2, {}, {}
for i = 1, count do
  local lock, token = KEYS[count + i], ARGV[i + 1]
  owners[i] = not redis.call('SET', lock, token, 'NX', 'PX', ARGV[1]) and contend(lock, token)
end
if redis.call('EXISTS', unpack(KEYS, 1, count)) > 0 then
  for i = 1, count do
    local id = redis.pcall('GETRANGE', KEYS[i], 18, 21)
    ids[i] = type(id) == 'string' and id or 'foreign'
  end
end
return {owners, ids}
