-- Describes a namespace.
--
-- Reply {control keys that exist, marks, holds, {{reader, ack, row}, ...}}

return control(function()
  local list, acks = {}, redis.call('ZRANGE', readers, '-inf', '(+inf', 'BYSCORE', 'WITHSCORES')
  for i = 1, #acks, 2 do
    if acks[i] ~= PLACEHOLDER then
      list[#list + 1] = {acks[i], tonumber(acks[i + 1]), redis.call('HGET', rows, acks[i]) or ''}
    end
  end
  local function count(command, key)
    return math.max(0, redis.call(command, key) - 1)
  end
  return {redis.call('EXISTS', unpack(KEYS)), count('ZCARD', marks), count('ZCARD', holds), list}
end)
