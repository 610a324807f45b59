-- The start of every write-behind script: the keys, the queue's counters and the queued writes.
--
-- KEYS  1 state     hash: the format, the counters, and which flusher has the turn
--       2 writes    sorted set by position: the position, the time of the push, and the write
--       3 ledger    sorted set by first position: the batches, and the finished ranges
--       4 changes   the same entries by revision
--       5 due       the batches that wait for a flush, by first position
--       6 finished  the finished ranges, by revision
--       7 members   hash: a row for each process that has the queue open
--       8 to 11     the state, stream, batches and records of format 1
-- `members.lua` describes the arguments and the reply. Times are in milliseconds.

local state_key, writes, ledger, changes, due, finished, members = unpack(KEYS)
local FORMAT = '2'
local ANOTHER_FORMAT = 'FORMAT the write-behind queue was made by a release with another format'
-- A stored write starts with two doubles, and counts towards the capacity with 7 bytes more.
local HEADER, PADDING = 16, 7
local PAGE = 1000

local time = redis.call('TIME')
local micros = time[1] * 1000000 + time[2]
local now = math.floor(micros / 1000)

local function read_hash(key)
  local flat, fields = redis.call('HGETALL', key), {}
  for i = 1, #flat, 2 do
    fields[flat[i]] = flat[i + 1]
  end
  return fields
end

local stored = read_hash(state_key)
if (stored.format or FORMAT) ~= FORMAT then return redis.error_reply(ANOTHER_FORMAT) end

-- A field that was never set reads as 0. The table itself holds only what this run has assigned.
local state = setmetatable({}, {__index = function(_, field) return tonumber(stored[field]) or 0 end})

local function save_state()
  local flat = {'format', FORMAT}
  for field, value in pairs(state) do
    if value ~= tonumber(stored[field]) then
      flat[#flat + 1] = field
      flat[#flat + 1] = value
    end
  end
  redis.call('HSET', state_key, unpack(flat))
end

local function range(key, from, to, count)
  return redis.call('ZRANGE', key, from, to, 'BYSCORE', 'LIMIT', 0, count)
end

local function pack_write(position, pushed_at, write)
  return struct.pack('>dd', position, pushed_at) .. write
end

-- Returns a stored write's position and the time of its push.
local function header_of(write)
  local position, pushed_at = struct.unpack('>dd', write)
  return position, pushed_at
end

local function size_of(list)
  local bytes = 0
  for _, write in ipairs(list) do bytes = bytes + #write + PADDING end
  return bytes
end

-- Positions are consecutive, so a gap shows where writes may be missing, and no batch spans one.
-- Whenever Redis may have lost its latest writes, the positions jump ahead to the clock, which
-- leaves the lost ones free for their writes to return to.
local function next_position()
  if state.must_jump == 1 then
    state.next, state.must_jump = math.max(state.next + 1, micros), 0
  end
  return state.next
end

-- Stores a list of writes at consecutive positions.
local function append(first, pushed_at, list)
  for from = 1, #list, PAGE do
    local flat = {}
    for i = from, math.min(from + PAGE - 1, #list) do
      local write = pack_write(first + i - 1, pushed_at, list[i])
      flat[#flat + 1] = first + i - 1
      flat[#flat + 1] = write
      state.bytes = state.bytes + #write + PADDING
    end
    redis.call('ZADD', writes, unpack(flat))
  end
  state.next = math.max(state.next, first + #list)
end

local function delete_writes(first, last)
  local rank = redis.call('ZCOUNT', writes, '-inf', first - 1)
  repeat
    local page = range(writes, first, last, PAGE)
    if #page > 0 then redis.call('ZREMRANGEBYRANK', writes, rank, rank + #page - 1) end
    state.bytes = state.bytes - size_of(page)
  until #page < PAGE
end

local operations = {}

