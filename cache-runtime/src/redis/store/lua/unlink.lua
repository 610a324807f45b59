#!lua flags=allow-oom
-- Deletes entries, but spares those loaded after the eviction.
--
-- KEYS  entry, ...
-- ARGV  for each: the eviction's epoch and position, as they stand in a record
-- Reply for each: 1 if it was deleted, 0 if it was not there, -1 if it was spared

local reply = {}
for i, entry in ipairs(KEYS) do
  local stamp = redis.pcall('GETRANGE', entry, 2, 17)
  local is_newer = type(stamp) == 'string' and #stamp == 16
    and string.sub(stamp, 1, 8) == string.sub(ARGV[i], 1, 8)
    and struct.unpack('>I8', stamp, 9) >= struct.unpack('>I8', ARGV[i], 9)
  reply[i] = is_newer and -1 or redis.call('UNLINK', entry)
end
return reply
