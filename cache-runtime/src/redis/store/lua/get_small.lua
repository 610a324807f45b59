#!lua flags=no-writes
-- Reads entries as MGET does, but leaves out the large ones.
--
-- KEYS  entry, ...
-- ARGV  1 the most bytes of a small entry
-- Reply for each: its bytes, nil if it is missing or of another type, or 1 if it is large

local reply = {}
for i, entry in ipairs(KEYS) do
  local beyond = redis.pcall('GETRANGE', entry, ARGV[1], ARGV[1])
  if type(beyond) == 'string' and #beyond > 0 then
    reply[i] = 1
  else
    reply[i] = redis.call('MGET', entry)[1]
  end
end
return reply
