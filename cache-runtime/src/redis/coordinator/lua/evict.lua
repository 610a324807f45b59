-- Evicts tags, and places and releases holds. Running it twice only evicts twice.
--
-- ARGV  4 this process's reader, 5 a hold's lifetime in milliseconds, then up to 1,000 of:
--       'e<tag>' evict, 'h<tag> <holder>' hold, 'k<tag> <holder>' keep holding, 'r<tag> <holder>' release,
--       'b<writer> <tag> ...' open the backstop's window for these tags
-- Reply the number of other readers

-- Longer than a window, for readers that hear of it late.
local BACKSTOP_MILLIS = 5000

-- Removes up to two old rows for each one that it adds.
local function open_window(subject)
  for _, row in ipairs(redis.call('ZRANGE', backstop, 0, 1)) do
    if tonumber(string.match(row, '^%d+')) < millis - BACKSTOP_MILLIS then
      redis.call('ZREM', backstop, row)
    end
  end
  redis.call('ZADD', backstop, integer(head + 1), integer(millis) .. ' ' .. subject)
end

return control(function()
  local tags, changes_holds = {}, false
  for i = 6, #ARGV do
    local action, subject = string.sub(ARGV[i], 1, 1), string.sub(ARGV[i], 2)
    if action == 'e' then
      tags[#tags + 1] = subject
    elseif action == 'b' then
      open_window(subject)
    else
      local tag, is_new = string.match(subject, '^%S+'), false
      if action == 'r' then
        unhold(tag, subject)
      elseif redis.call('ZADD', holds, integer(millis + ARGV[5]), subject) == 1 then
        redis.call('HINCRBY', held, tag, 1)
        is_new = true
      end
      -- Readers learn of a hold through the mark that comes with it.
      if action ~= 'k' or is_new then
        tags[#tags + 1], changes_holds = tag, true
      end
    end
  end
  local others = redis.call('ZCARD', readers) - 1 - redis.call('HEXISTS', rows, ARGV[4])
  if #tags > 0 then
    mark(tags)
    if others > 0 or changes_holds then
      wake_readers()
    end
  end
  return others
end)
