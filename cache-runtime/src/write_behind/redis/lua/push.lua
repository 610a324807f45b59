-- capacity, write...  Reply {the first position, how many of the writes fitted, the time}
-- A refusal is remembered too, or a late copy could queue what its caller was told had not fitted.
function operations.push(capacity, ...)
  if not is_resent then
    local room, fitting = capacity - (state.bytes - state.aside_bytes), {}
    for i, write in ipairs({...}) do
      room = room - (#write + HEADER + PADDING)
      if room < 0 then break end
      fitting[i] = write
    end
    -- No flush has waited for a member that never pushed, so it cannot tell what Redis has lost.
    if me.position == 0 and #fitting > 0 then state.must_jump = 1 end
    me.first, me.taken, me.pushed_at = next_position(), #fitting, now
    append(me.first, now, fitting)
  end
  if me.taken > 0 then me.position, me.held = me.first + me.taken - 1, me.held + me.taken end
  return {me.first, me.taken, me.pushed_at}
end

