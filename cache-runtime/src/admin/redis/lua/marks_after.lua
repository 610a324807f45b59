-- Reads the marks after a position, oldest first.
--
-- ARGV  4 the position, 5 the most marks to send
-- Reply {{tag, position, 1 if it is held}, ...}

return control(function()
  local reply = {}
  local found = redis.call('ZRANGE', marks, '(' .. ARGV[4], '+inf', 'BYSCORE', 'LIMIT', 0, ARGV[5], 'WITHSCORES')
  for i = 1, #found, 2 do
    reply[#reply + 1] = {found[i], tonumber(found[i + 1]), redis.call('HEXISTS', held, found[i])}
  end
  return reply
end)
