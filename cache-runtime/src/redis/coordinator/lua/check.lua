-- Reads what is needed to validate entries without a lease.
--
-- ARGV  from 4 on, up to 1,000 tags
-- Reply for each tag its mark: 0 if it has none, -1 if it is held

return control(function()
  local reply = {}
  if #ARGV > 3 then
    local positions = redis.call('ZMSCORE', marks, unpack(ARGV, 4))
    local counts = redis.call('HMGET', held, unpack(ARGV, 4))
    for i = 1, #ARGV - 3 do
      reply[i] = counts[i] and -1 or tonumber(positions[i]) or 0
    end
  end
  return reply
end)
