-- Renews a reader's lease, takes its acknowledgement, and sends it what it has not applied.
--
-- ARGV  4 the reader, 5 its epoch, 6 its cursor, 7 the most marks to send
-- Reply {from, {tag, position, ...}, {held tag, ...}, now in milliseconds, {backstop row, ...}}:
--       every mark after `from`, which of those are held, and the backstop's windows that came with
--       them. If `from` is not the reader's cursor there is a gap, and all held tags are sent.

return control(function()
  local reader, is_current, limit = ARGV[4], ARGV[5] == epoch, tonumber(ARGV[7])
  local cursor = is_current and tonumber(ARGV[6]) or 0
  change_readers(function()
    redis.call('ZADD', readers, integer(cursor), reader)
    redis.call('HSET', rows, reader, integer(head) .. ' ' .. integer(redis.call('HINCRBY', state, 'beat', 1)))
  end)
  if is_current and cursor == head then
    return {cursor, {}, {}, millis, {}}
  end

  local from, news, held_tags = math.max(cursor, floor), {}, {}
  local newest = redis.call('ZRANGE', marks, '+inf', '(' .. integer(from), 'BYSCORE', 'REV', 'LIMIT', 0, limit + 1, 'WITHSCORES')
  for i = 1, #newest, 2 do
    news[i], news[i + 1] = newest[i], tonumber(newest[i + 1])
  end
  if #news > 2 * limit then
    from = news[#news]
  end
  if redis.call('HLEN', held) > 1 then
    if is_current and from == cursor then
      for i = 1, #news, 2 do
        if redis.call('HEXISTS', held, news[i]) == 1 then
          held_tags[#held_tags + 1] = news[i]
        end
      end
    else
      held_tags = redis.call('HKEYS', held)
    end
  end
  local windows = redis.call('ZRANGE', backstop, integer(head), '(' .. integer(cursor), 'BYSCORE', 'REV', 'LIMIT', 0, limit)
  return {from, news, held_tags, millis, windows}
end)
