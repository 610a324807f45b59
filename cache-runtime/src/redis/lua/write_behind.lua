-- A write-behind queue. Writes wait in a stream. Sealing moves the oldest into a batch, which no
-- longer changes once a flush may have seen it. One flusher at a time has the turn.
--
-- KEYS  1 the stream, 2 the state, 3 each batch's note, 4 each batch's records,
--       5 each pusher's last push, 6 the pushers by the time of it
-- ARGV  1 an operation, then the arguments named above it. Times are in milliseconds.

local stream, state_key, notes, records, pushes, pushers = unpack(KEYS)
local FORMAT = '1'
-- What framing adds to a write.
local OVERHEAD = 23
-- Far longer than a push is resent for.
local PUSHER_LIFE = 3600 * 1000

local time = redis.call('TIME')
local micros = time[1] * 1000000 + time[2]
local now = math.floor(micros / 1000)

local function table_of(key)
  local flat, fields = redis.call('HGETALL', key), {}
  for i = 1, #flat, 2 do
    fields[flat[i]] = flat[i + 1]
  end
  return fields
end

local state = table_of(state_key)
if (state.format or FORMAT) ~= FORMAT then
  return redis.error_reply('FORMAT the write-behind queue was made by a release with another format')
end
local function number(field) return tonumber(state[field]) or 0 end
local function set(...) redis.call('HSET', state_key, 'format', FORMAT, ...) end

-- `place` is new, back (put back), failed or undecodable. `first` counts the writes sealed before it.
local function save(batch)
  local note = string.format('%s %.0f %.0f %.0f %.0f',
    batch.place, batch.sequence, batch.first, batch.count, batch.born)
  redis.call('HSET', notes, batch.id, note)
end

local function batches()
  local all = {}
  for id, note in pairs(table_of(notes)) do
    local place, sequence, first, count, born = note:match('(%a+) (%d+) (%d+) (%d+) (%d+)')
    local batch = {
      id = id, place = place, is_due = place == 'new' or place == 'back',
      sequence = sequence + 0, first = first + 0, count = count + 0, born = born + 0,
    }
    all[#all + 1] = batch
  end
  table.sort(all, function(a, b) return a.sequence < b.sequence end)
  return all
end

local function find(id)
  for _, batch in ipairs(batches()) do
    if batch.id == id then return batch end
  end
end

local function delete(id)
  redis.call('HDEL', notes, id)
  redis.call('HDEL', records, id)
end

-- When the oldest write in the stream was pushed.
local function oldest()
  local entry = redis.call('XRANGE', stream, '-', '+', 'COUNT', 1)[1]
  return entry and tonumber(entry[1]:match('%d+'))
end

local function frame(bytes) return struct.pack('>I4', #bytes) .. bytes end

-- Every field is kept, so that an entry of another version loses nothing.
local function seal(id, born, max_count, max_bytes)
  local parts, bytes, from = {}, 0, '-'
  repeat
    local page = redis.call('XRANGE', stream, from, '+', 'COUNT', 32)
    for _, entry in ipairs(page) do
      if #parts == max_count or bytes >= max_bytes then break end
      local fields = entry[2]
      for i = 1, #fields do fields[i] = frame(fields[i]) end
      parts[#parts + 1] = frame(table.concat(fields))
      bytes, from = bytes + #parts[#parts], '(' .. entry[1]
    end
  until #page < 32 or #parts == max_count or bytes >= max_bytes
  -- From the clock, so that it still grows after Redis has lost everything.
  local sequence = math.max(number('sequence') + 1, micros)
  -- A late copy of a claim brings an id that an earlier batch has had.
  id = redis.sha1hex(string.format('%s %.0f', id, sequence)):sub(1, 32)
  local batch = {
    id = id, place = 'new', sequence = sequence, first = number('sealed'), count = #parts, born = born,
  }
  redis.call('HSET', records, id, table.concat(parts))
  save(batch)
  local left = redis.call('XLEN', stream) - #parts
  redis.call('XTRIM', stream, 'MAXLEN', left)
  set('sealed', batch.first + #parts, 'sequence', batch.sequence, 'sealed_bytes', bytes,
    'bytes', left > 0 and math.max(number('bytes') - bytes, 0) or 0)
  return batch
end

local operations = {}

-- Reply {command that the ACL forbids, ...}
function operations.forbidden()
  local needed = {
    {'XADD', stream, '*', '', ''}, {'XLEN', stream}, {'XRANGE', stream, '-', '+'},
    {'XTRIM', stream, 'MAXLEN', '0'},
  }
  local forbidden = {}
  for _, command in ipairs(needed) do
    if not redis.acl_check_cmd(unpack(command)) then forbidden[#forbidden + 1] = command[1] end
  end
  return forbidden
end

-- pusher, its count of pushes, capacity, write...  Reply: how many of the writes fitted
-- A pusher sends one push at a time, so any but a newer one is a copy. A refusal is remembered too,
-- or a late copy could queue what its caller was told had not fitted.
function operations.push(pusher, serial, capacity, ...)
  local last, taken = (redis.call('HGET', pushes, pusher) or '0 0'):match('(%d+) (%d+)')
  if tonumber(serial) <= tonumber(last) then return tonumber(taken) end
  local bytes, room = number('bytes'), capacity - number('sealed_bytes')
  taken = 0
  for _, write in ipairs({...}) do
    if bytes + #write + OVERHEAD > room then break end
    redis.call('XADD', stream, '*', 'v', FORMAT, 'w', write)
    bytes, taken = bytes + #write + OVERHEAD, taken + 1
  end
  set('bytes', bytes)
  redis.call('HSET', pushes, pusher, serial .. ' ' .. taken)
  redis.call('ZADD', pushers, now, pusher)
  local gone = redis.call('ZRANGE', pushers, 0, now - PUSHER_LIFE, 'BYSCORE', 'LIMIT', 0, 1)[1]
  if gone then
    redis.call('HDEL', pushes, gone)
    redis.call('ZREM', pushers, gone)
  end
  return taken
end

-- flusher, the length of a turn, a seed for a new batch's id, and the age, count and bytes that make one
-- Reply nil, or {turn, id, sequence, attempt, is new, was abandoned, other batches, records}
function operations.claim(flusher, span, id, age, count, bytes)
  local is_mine = state.holder == flusher
  if not is_mine and now < number('since') + number('span') then
    -- A clock that was set back must not stretch the wait.
    if now < number('since') then set('since', now) end
    return false
  end
  local all, batch = batches(), nil
  for _, other in ipairs(all) do
    if other.id == state.current or (other.is_due and not batch) then batch = other end
  end
  local others = 0
  for _, other in ipairs(all) do
    if other ~= batch and other.place ~= 'new' then others = others + 1 end
  end
  if not batch then
    local born = oldest()
    count, bytes = tonumber(count), tonumber(bytes)
    local is_ripe = born and (now - born >= tonumber(age) or now < born
      or redis.call('XLEN', stream) >= count or number('bytes') >= bytes)
    if not is_ripe then return false end
    batch = seal(id, born, count, bytes)
  end
  local turn, attempt = number('turn'), batch.id == state.current and number('attempt') or 0
  if not is_mine then turn, attempt = turn + 1, attempt + 1 end
  local was_abandoned = not is_mine and (state.holder or '') ~= ''
  set('holder', flusher, 'turn', turn, 'current', batch.id, 'attempt', attempt,
    'since', now, 'span', span)
  return {turn, batch.id, batch.sequence, attempt, batch.place == 'new' and 1 or 0,
    was_abandoned and 1 or 0, others, redis.call('HGET', records, batch.id) or ''}
end

-- flusher, turn, outcome, and for
--   retry: the pause, 1 if the attempt counts
--   split: the records to keep, then the id, count and records of those after them, which become a batch
-- Only the flusher that still has the turn is heard: its successor may be writing the batch.
function operations.settle(flusher, turn, outcome, a, b, c, d)
  local batch = find(state.current)
  if state.holder ~= flusher or number('turn') ~= tonumber(turn) then return end
  set('holder', '', 'since', 0, 'span', 0)
  if not batch then return end
  if outcome == 'retry' then
    set('since', now, 'span', a, 'attempt', number('attempt') - 1 + b)
  elseif outcome == 'split' then
    redis.call('HSET', records, batch.id, a, b, d)
    set('sequence', math.max(number('sequence'), batch.sequence + batch.count))
    batch.count = batch.count - c
    save(batch)
    batch.sequence, batch.first = batch.sequence + batch.count, batch.first + batch.count
    batch.id, batch.count = b, c
    save(batch)
    set('attempt', 0)
  else
    batch.place = outcome
    if outcome == 'flushed' then delete(batch.id) else save(batch) end
    set('current', '', 'sealed_bytes', 0)
  end
end

-- Reply {writes sealed, writes in the stream, the oldest's age, {{id, place, first, count, age}, ...}}
function operations.survey()
  local list = {}
  for i, batch in ipairs(batches()) do
    list[i] = {batch.id, batch.place, batch.first, batch.count, math.max(now - batch.born, 0)}
  end
  return {number('sealed'), redis.call('XLEN', stream), math.max(now - (oldest() or now), 0), list}
end

-- id  Reply: the batch's records, or nil
function operations.read(id)
  return redis.call('HGET', records, id)
end

-- id, 1 to put it back or 0 to discard it  Reply: 1 if it was set aside
function operations.release(id, is_wanted)
  local batch = find(id)
  if not batch or batch.is_due then return 0 end
  batch.place = 'back'
  if is_wanted == '1' then save(batch) else delete(id) end
  return 1
end

return operations[ARGV[1]](unpack(ARGV, 2))
