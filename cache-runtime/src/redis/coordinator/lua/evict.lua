-- Evicts tags, places and releases holds, and ends intents. Running it twice only evicts twice.
--
-- args  1 where readers are to acknowledge, 2 a hold's lifetime in milliseconds, then up to 1,000 of:
--       'e<tag>' evict, 'h<tag> <holder>' hold, 'k<tag> <holder>' keep holding, 'r<tag> <holder>' release,
--       'b<writer> <tag> ...' open the backstop's window for these tags, 'i<intent>' end the intent
-- Reply {the push, {reader, ...}}: the readers that may have a lease. Both are empty if nothing was marked.

-- Longer than a window, for readers that hear of it late.
local BACKSTOP_MILLIS = 5000
-- Past this many acknowledgements in one step of `seen`, readers acknowledge by renewing. That is
-- slower, but one renewal answers every evictor, so the load on Redis stops growing.
local MAX_DIRECT_ACKS = 2500

-- Removes up to two old rows for each one that it adds.
local function open_window(subject)
  for _, row in ipairs(redis.call('ZRANGE', backstop, 0, 1)) do
    if tonumber(string.match(row, '^%d+')) < millis - BACKSTOP_MILLIS then
      redis.call('ZREM', backstop, row)
    end
  end
  local row = integer(millis) .. ' ' .. subject
  redis.call('ZADD', backstop, integer(head + 1), row)
  return row
end

return control(function()
  local tags, windows = {}, {}
  for i = 3, #args do
    local action, subject = string.sub(args[i], 1, 1), string.sub(args[i], 2)
    if action == 'e' then
      tags[#tags + 1] = subject
    elseif action == 'b' then
      windows[#windows + 1] = open_window(subject)
    elseif action == 'i' then
      redis.call('ZREM', intents, subject)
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
  if #tags + #windows == 0 then
    return {'', {}}
  end
  -- The member '' has the highest score.
  local named = redis.call('ZRANGE', readers, 0, -2)
  local is_busy = (head - kept.seen_head) * #named > MAX_DIRECT_ACKS
  return {mark(tags, windows, is_busy and '*' or args[1]), named}
end)
