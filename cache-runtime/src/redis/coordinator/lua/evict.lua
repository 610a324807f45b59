-- Evicts tags, places and releases holds, and ends intents. Running it twice only evicts twice.
--
-- args  1 where readers are to acknowledge, 2 a hold's lifetime in milliseconds, then these, with up
--       to 1,000 tags to mark in all:
--       'e<tag> ...' evict, 'h<tag> <holder>' hold, 'k<tag> <holder>' keep holding, 'r<tag> <holder>' release,
--       'b<writer> <tag> ...' open the backstop's window for these tags, 'i<intent>' end the intent,
--       'f<token>' flush the pushes that wait, if the one with this token is among them
-- Reply {message, {reader, ...}, milliseconds}: the message that ends in this eviction's push, and the
--       readers that may have a lease. If the push waits, the readers are {'*'}, and the caller is to flush
--       after the milliseconds, unless they are 0. The message is empty if there was nothing to mark or flush.

local function open_window(subject)
  local row = integer(millis) .. ' ' .. subject
  redis.call('ZADD', backstop, integer(head + 1), row)
  return row
end

return control(function()
  local tags, windows, ended, is_flush = {}, {}, {}, false
  for i = 3, #args do
    local action, subject = string.sub(args[i], 1, 1), string.sub(args[i], 2)
    if action == 'e' then
      local count = #tags
      for tag in string.gmatch(subject, '%S+') do
        count = count + 1
        tags[count] = tag
      end
    elseif action == 'b' then
      windows[#windows + 1] = open_window(subject)
    elseif action == 'i' then
      ended[#ended + 1] = subject
    elseif action == 'f' then
      is_flush = string.find(redis.call('HGET', state, 'unpublished') or '', subject, 1, true)
    else
      local tag, is_new = string.match(subject, '^%S+'), false
      if action == 'r' then
        unhold(tag, subject)
      elseif redis.call('ZADD', holds, integer(millis + args[2]), subject) == 1 then
        redis.call('HINCRBY', held, tag, 1)
        is_new = true
      end
      -- Readers learn of a hold through the mark that comes with it. Format 1 never does, so it is
      -- made to forget its entries each time.
      if action ~= 'k' or is_new or access == BESIDE_OLD then
        tags[#tags + 1] = tag
      end
    end
  end
  if #ended > 0 then
    redis.call('ZREM', intents, unpack(ended))
  end
  if #tags + #windows == 0 and not is_flush then
    return {'', {}, 0}
  end
  local message, flush_after = publish(mark(tags, windows, args[1]), is_flush)
  -- The member '' has the highest score.
  return {message, flush_after and {'*'} or redis.call('ZRANGE', readers, '0', '-2'), flush_after or 0}
end)
