-- Reads what is needed to validate entries without a lease.
--
-- args  up to 1,000 tags
-- Reply for each tag, the position that an entry must have reached, or -1 if the tag is held. For a
--       kind and for the namespace, that includes its floor.

return control(function()
  local reply = {}
  if #args > 0 then
    local positions = redis.call('ZMSCORE', marks, unpack(args))
    local trimmed = redis.call('HMGET', floors, unpack(args))
    local counts = redis.call('HMGET', held, unpack(args))
    for i = 1, #args do
      reply[i] = counts[i] and -1 or math.max(tonumber(positions[i]) or 0, tonumber(trimmed[i]) or 0)
    end
  end
  return reply
end)
