-- Reads the marks after a position, oldest first.
--
-- args  1 the position, 2 the most marks to send
-- Reply {{tag, position, 1 if it is held}, ...}

return control(function()
  local reply = {}
  local found = redis.call('ZRANGE', marks, '(' .. args[1], '+inf', 'BYSCORE', 'LIMIT', 0, args[2], 'WITHSCORES')
  for i = 1, #found, 2 do
    reply[#reply + 1] = {found[i], tonumber(found[i + 1]), redis.call('HEXISTS', held, found[i])}
  end
  return reply
end)
