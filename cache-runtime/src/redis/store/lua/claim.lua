#!lua flags=allow-oom
-- Reads entries, and takes the lock of each one that its caller will have to load. A full server
-- allows it, since it must still serve its entries, and locks are small and brief.
--
-- A lock is its owner's 16-character token, followed by 'w' once somebody waits for it; or 'rest'
-- for a moment after a load has failed.
--
-- KEYS  each entry, then each lock
-- ARGV  1 a lock's lifetime in milliseconds, 2 the most bytes of a small record, then for each entry, in
--       one string: the token, the oldest valid stamp or 16 zeros, and the id of a record to pass over
-- Reply {{index from 0, record, owner, the lock's remaining life}, ...}, leaving out each entry that has
--       no record to return and whose lock was taken. The record is nil if there is none, 1 if it is
--       large, and empty if the key has another type. The owner is nil if the lock was taken, and 'none'
--       if it was not tried.

local NO_STAMP, NO_ID = string.rep('\0', 16), string.rep('\0', 4)
local small = tonumber(ARGV[2])

-- Returns the record unless it is to be passed over, and whether it may well be valid.
local function read(entry, claim)
  if redis.call('EXISTS', entry) == 0 then
    return false
  end
  local record = redis.pcall('GETRANGE', entry, 0, ARGV[2])
  record = type(record) == 'string' and record or ''
  local has_id = #record >= 22
  if (has_id and string.sub(record, 19, 22) or NO_ID) == string.sub(claim, 33) then
    return false
  end
  local is_promising = has_id and (string.sub(claim, 17, 32) == NO_STAMP
    or string.sub(record, 3, 10) == string.sub(claim, 17, 24)
    and struct.unpack('>I8', record, 11) >= struct.unpack('>I8', claim, 25))
  return #record > small and 1 or record, is_promising
end

-- Returns the lock's owner and its remaining life, unless it has been taken.
local function take(lock, token)
  if redis.call('SET', lock, token, 'NX', 'PX', ARGV[1]) then
    return false
  end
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
  return string.sub(owner, 1, 16), life + 1
end

local count, reply = #KEYS / 2, {}
local has_entries = redis.call('EXISTS', unpack(KEYS, 1, count)) > 0
for i = 1, count do
  local claim, record, is_promising, owner, life = ARGV[i + 2], false, false, 'none', 0
  if has_entries then
    record, is_promising = read(KEYS[i], claim)
  end
  if not is_promising then
    owner, life = take(KEYS[count + i], string.sub(claim, 1, 16))
  end
  if record or owner then
    reply[#reply + 1] = {i - 1, record, owner, life or 0}
  end
end
return reply
