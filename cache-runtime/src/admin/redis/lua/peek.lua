-- Takes the place of `control` for a caller that only looks. Where that would reset the namespace,
-- this reports the epoch 0, in which no entry is valid.

local function control(operation)
  local refusal, is_sound = read_state()
  if refusal then
    return redis.error_reply(refusal)
  elseif not is_sound then
    epoch, head, token, floor = '0', 0, '0', 0
  end
  if kept.old_until > 0 or redis.call('EXISTS', old_state) == 1 then
    access = BESIDE_OLD
  end
  return reply_with(0, operation())
end

