#!lua flags=no-writes
-- Reads an entry up to where its value begins.
--
-- KEYS  the entry
-- Reply {those bytes, the size of the whole}, or nil if the key holds no entry

local FIXED, MAX_TAGS = 78, 1048576
local start = redis.pcall('GETRANGE', KEYS[1], 0, FIXED - 1)
if type(start) ~= 'string' or #start < FIXED then
  return false
end
local tags = math.min(struct.unpack('>I4', start, FIXED - 3), MAX_TAGS)
return {redis.call('GETRANGE', KEYS[1], 0, FIXED - 1 + tags), redis.call('STRLEN', KEYS[1])}
