-- Renews a reader's lease if access is open, records its cursor, and sends what it has not applied.
--
-- args  1 the reader, 2 its count of renewals, or 0 if it wants no lease, 3 its epoch, 4 its cursor,
--       5 the most marks to send, 6 '1' to publish the least cursor of all readers, if this raises it,
--       7 '1' to send no marks of the reader's own epoch, since it will wait for their pushes
-- Reply {from, {tag, position, ...}, {held tag, ...}, {backstop row, ...}, {token, ...}}: every mark
--       after `from`, which of those are held, the windows that came with them, and the latest tokens
--       from the cursor on. If `from` is not the cursor there is a gap, and all held tags are sent.

local MAX_TOKENS = 128

local function record(reader, count, cursor)
  local _, latest = read_row(reader)
  -- A renewal that its reader gave up on can run after a later one.
  if count < (latest or 1) then
    return
  elseif access == OPEN then
    redis.call('HSET', rows, reader, integer(head) .. ' ' .. integer(count))
  elseif not latest then
    return
  end
  local before = args[6] == '1' and least_cursor()
  redis.call('ZADD', readers, integer(cursor), reader)
  local least = before and least_cursor()
  if before and least > before then
    redis.call('PUBLISH', channel, 'L' .. epoch .. ':' .. integer(least))
  end
end

return control(function()
  local is_current, limit = args[3] == epoch, tonumber(args[5])
  local cursor = is_current and tonumber(args[4]) or 0
  record(args[1], tonumber(args[2]), cursor)
  keep('renewed', kept.seen)
  if is_current and (cursor == head or args[7] == '1') then
    return {head, {}, {}, {}, {}}
  end

  local from, news, tags = math.max(cursor, floor), {}, {}
  local newest = redis.call('ZRANGE', marks, '+inf', '(' .. integer(from), 'BYSCORE', 'REV', 'LIMIT', 0, limit + 1, 'WITHSCORES')
  for i = 1, #newest, 2 do
    news[i], news[i + 1], tags[#tags + 1] = newest[i], tonumber(newest[i + 1]), newest[i]
  end
  if #tags > limit then
    from = news[#news]
  end
  local held_tags = is_current and from == cursor and held_among(tags) or redis.call('HKEYS', held)
  local after = is_current and '(' .. integer(cursor) or 0
  local windows = redis.call('ZRANGE', backstop, integer(head), after, 'BYSCORE', 'REV', 'LIMIT', 0, limit)
  -- A window on the whole namespace stands for the older ones that are left out.
  if #windows == limit then
    windows[limit] = string.match(windows[limit], '^%S+ %S+') .. ' *'
  end
  local latest = redis.call('ZRANGE', tokens, -math.min(head - cursor + 1, MAX_TOKENS), -1)
  return {from, news, held_tags, windows, latest}
end)
