-- The start of every write-behind script: the keys, the queue's counters and the queued writes.
--
-- KEYS  1 state     hash: the format, the counters that every operation uses, and the others
--       2 writes    sorted set by position: the position, the time of the push, and the write
--       3 ledger    sorted set by first position: the batches, and the finished ranges
--       4 changes   the same entries by revision
--       5 due       the batches that wait for a flush, by first position
--       6 members   hash: a row for each process that has the queue open
--       7 to 10     the state, stream, batches and records of format 1
-- `members.lua` describes the arguments and the reply. Times are in milliseconds.

local state_key, writes, ledger, changes, due, members = unpack(KEYS)
local FORMAT = '2'
local ANOTHER_FORMAT = 'FORMAT the write-behind queue was made by a release with another format'
-- A stored write starts with two doubles, and counts towards the capacity with 7 bytes more.
local HEADER, PADDING = 16, 7
local PAGE = 1000

local micros = read_clock(state_key)
local now = math.floor(micros / 1000)

local function read_hash(key)
  local flat, fields = redis.call('HGETALL', key), {}
  for i = 1, #flat, 2 do
    fields[flat[i]] = flat[i + 1]
  end
  return fields
end

-- The counters that a push needs are packed into one field, which halves what they cost it.
local format, packed = unpack(redis.call('HMGET', state_key, 'format', 'counters'))
if format and format ~= FORMAT then return redis.error_reply(ANOTHER_FORMAT) end
local COUNTERS = '>ddddddddd'
local state = {
  next = 0, must_jump = 0, bytes = 0, aside_bytes = 0, revision = 0, barrier = 0,
  clock = 0, touched_at = 0, lost = 0,
}
if packed then
  state.next, state.must_jump, state.bytes, state.aside_bytes, state.revision, state.barrier,
    state.clock, state.touched_at, state.lost = struct.unpack(COUNTERS, packed)
end

-- Any other counter is a field of its own, which is read when it is used, and is 0 if never set.
local assigned = {}
setmetatable(state, {
  __index = function(_, field) return tonumber(redis.call('HGET', state_key, field)) or 0 end,
  __newindex = function(_, field, value)
    assigned[#assigned + 1] = field
    rawset(state, field, value)
  end,
})

local function save_state()
  redis.call('HSET', state_key, 'format', FORMAT, 'counters', struct.pack(COUNTERS,
    state.next, state.must_jump, state.bytes, state.aside_bytes, state.revision, state.barrier,
    state.clock, state.touched_at, state.lost))
  for _, field in ipairs(assigned) do redis.call('HSET', state_key, field, state[field]) end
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

