-- Reads a page of a journal. A key of another type reads as empty.
--
-- KEYS  the journal
-- ARGV  1 where to start, as XRANGE takes it, 2 how many
-- Reply {{id, age in milliseconds, epoch, position, record}, ...}

-- One damaged line must not make its page unreadable for good.
local function digits(field)
  return string.match(field or '', '^%d+$') or '0'
end

local page = {}
if redis.call('TYPE', KEYS[1]).ok == 'stream' then
  local now = math.floor(read_clock(KEYS[1]) / 1000)
  for i, line in ipairs(redis.call('XRANGE', KEYS[1], ARGV[1], '+', 'COUNT', ARGV[2])) do
    local id, fields = line[1], line[2]
    page[i] = {id, math.max(0, now - string.match(id, '%d+')), digits(fields[2]), digits(fields[4]), fields[6] or ''}
  end
end
return page
