-- Reads what concerns one target.
--
-- args  the marks that cover it: its own, its kind's and the namespace's
-- Reply {{each one's position, or 0}, the last such position that was trimmed, holds, intents}

-- Looking at more would keep Redis from its other work.
local MAX_ROWS = 10000
local prefix = string.match(args[1], '^(.*)%*$')

local function concerns(tag)
  return tag == args[1] or tag == args[2] or tag == args[3] or prefix and string.sub(tag, 1, #prefix) == prefix
end

-- Counts the rows in which `pattern` finds a tag that concerns the target.
local function count_rows(key, pattern)
  local count = 0
  for _, row in ipairs(redis.call('ZRANGE', key, 0, MAX_ROWS)) do
    for tag in string.gmatch(row, pattern) do
      if concerns(tag) then
        count = count + 1
        break
      end
    end
  end
  return count
end

-- A hold on `project:?` only accompanies that of some project, so it is not counted.
return control(function()
  local positions, trimmed = redis.call('ZMSCORE', marks, unpack(args)), 0
  for i, position in ipairs(redis.call('HMGET', floors, unpack(args))) do
    positions[i], trimmed = tonumber(positions[i]) or 0, math.max(trimmed, tonumber(position) or 0)
  end
  return {positions, trimmed, count_rows(holds, '([^ ]*[^ ?]) '), count_rows(intents, ' (%S+)')}
end)
