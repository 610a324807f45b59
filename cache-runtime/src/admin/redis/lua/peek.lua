-- Takes the place of `control` for a caller that only looks. Where that would reset the namespace,
-- this reports the epoch 0, in which no entry is valid.

local function control(operation)
  local refusal, _, is_sound = read_state()
  if refusal then
    return redis.error_reply(refusal)
  elseif not is_sound then
    epoch, head, floor = '0', 0, 0
  end
  return {epoch, head, floor, micros, 0, 0, operation()}
end

