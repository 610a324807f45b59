-- Turns at flushing, and what an operator does. One member at a time has the turn. It either reads
-- the oldest writes and seals those that it can decode into a batch, or flushes the oldest batch.

local function earliest_push(from, to)
  local write = range(writes, from, to, 1)[1]
  return write and select(2, header_of(write)) or now
end

local function new_batch(status, first, last, sealed_at, step)
  return {
    status = status, id = redis.sha1hex(string.format('%s %.0f %.0f', writes, first, last)):sub(1, 32),
    first = first, last = last, sequence = last, pushed_at = earliest_push(first, last),
    sealed_at = sealed_at, step = step,
  }
end

-- The unsealed writes from `first` up to a gap, a batch or one of the limits, and their last position.
local function unsealed_run(first, max_count, max_bytes)
  local following = entry_from(first)
  local list, bytes, last = {}, 0, first - 1
  repeat
    local page = range(writes, last + 1, following and following.first - 1 or '+inf', 32)
    for _, write in ipairs(page) do
      local position = header_of(write)
      if position > last + 1 or #list == max_count or bytes >= max_bytes then return list, last end
      list[#list + 1], bytes, last = write, bytes + #write + PADDING, position
    end
  until #page < 32
  return list, last
end

-- the length of a turn; the age, count and bytes at which waiting writes make a batch; the most to read
-- Reply {'idle' | 'busy' | 'unconfirmed'}, or {'unsealed' | 'batch', {turn, id, sequence, attempt,
--        was abandoned, age, batches set aside, their bytes, is incomplete, {write, ...}}}
function operations.claim(span, age, count, bytes, max_count)
  local is_mine = state.holder == me.id + 0
  if not is_mine and now < state.since + state.span then
    -- A clock that was set back must not stretch the wait.
    state.since = math.min(state.since, now)
    return {'busy', false}
  end
  local batch, list = parse_entry(range(due, '-inf', '+inf', 1)[1]), nil
  local kind = batch and 'batch' or 'unsealed'
  if batch then
    if not is_confirmed(batch.revision, batch.first) then return {'unconfirmed', false} end
    list = range(writes, batch.first, batch.last, -1)
  else
    local oldest = oldest_unsealed()
    if not oldest then return {'idle', false} end
    local first, pushed_at = header_of(oldest)
    local is_ripe = now - pushed_at >= age + 0 or now < pushed_at
      or redis.call('ZCOUNT', writes, first, '+inf') >= count + 0
      or state.bytes - state.aside_bytes >= bytes + 0
    if not is_ripe then return {'idle', false} end
    if not is_confirmed(0, first) then return {'unconfirmed', false} end
    batch = {id = '', first = first, sequence = first, pushed_at = pushed_at, revision = 0}
    list, batch.last = unsealed_run(first, max_count + 0, bytes + 0)
  end
  local was_abandoned = not is_mine and state.holder ~= 0
  if state.turn_revision ~= batch.revision or kind == 'unsealed' then state.attempt = 0 end
  -- A mere count would go back with Redis's data, and give the number of one turn to another.
  state.turn = math.max(state.turn + 1, micros)
  if not is_mine or state.attempt == 0 then state.attempt = state.attempt + 1 end
  state.holder, state.since, state.span = me.id + 0, now, span + 0
  state.turn_first, state.turn_last, state.turn_revision = batch.first, batch.last, batch.revision
  local is_incomplete = #list <= batch.last - batch.first and batch.first <= state.absent
  return {kind, {state.turn, batch.id, batch.sequence, state.attempt, was_abandoned and 1 or 0,
    math.max(now - batch.pushed_at, 0), state.aside, state.aside_bytes, is_incomplete and 1 or 0, list}}
end

-- turn, then one of
--   flushed | aside, status | retry, pause, 1 if the attempt counts | split, parts | seal, count, status
-- Only the member that still has the turn is heard: its successor may be writing the batch.
function operations.settle(turn, outcome, a, b)
  if state.holder ~= me.id + 0 or state.turn ~= turn + 0 then return end
  state.holder, state.since, state.span = 0, 0, 0
  local first, last = state.turn_first, state.turn_last
  local batch = entry_at(first)
  if outcome == 'flushed' then
    finish_batch(first, last, select(2, roll_call()))
  elseif outcome == 'retry' then
    state.since, state.span, state.attempt = now, a + 0, state.attempt - 1 + b
  elseif outcome == 'seal' then
    last = math.min(last, first + a - 1)
    if #entries_between(first, last) == 0 then add_batch(new_batch(b, first, last, micros, 0)) end
  elseif not batch or batch.revision ~= state.turn_revision then
    -- A member has restored a later state of the batch during this turn.
    return
  elseif outcome == 'aside' or first == last then
    change_status(batch, outcome == 'aside' and a or 'failed')
    -- The missing writes may have come back during this turn.
    if a == 'incomplete' then state.was_restored = 1 end
  else
    remove_entry(batch)
    local size = math.ceil((last - first + 1) / a)
    for from = first, last, size do
      add_batch(new_batch('due', from, math.min(from + size - 1, last), batch.sealed_at, batch.step + 1))
    end
  end
end

-- Does nothing but what every operation does: it renews the lease and brings the ledger's changes.
function operations.sync() end

-- a position, or 0 for the latest
-- Reply {that position, the writes up to it that are not set aside, all writes, the oldest's age,
--        the time, 1 if a member is awaited}
function operations.backlog(mark)
  mark = mark + 0 > 0 and mark + 0 or state.next - 1
  local unsealed = oldest_unsealed()
  local first_unsealed = unsealed and header_of(unsealed) or mark + 1
  local count = redis.call('ZCOUNT', writes, first_unsealed, mark)
  for _, text in ipairs(range(due, '-inf', math.min(mark, first_unsealed), -1)) do
    local batch = parse_entry(text)
    count = count + redis.call('ZCOUNT', writes, batch.first, math.min(batch.last, mark))
  end
  local _, is_recovering = roll_call()
  return {math.max(mark, 1), count, redis.call('ZCARD', writes), math.max(now - earliest_push('-inf', '+inf'), 0),
    now, is_recovering}
end

-- a batch's first position, its id  Reply {write, ...}
function operations.read(first, id)
  local batch = entry_at(first + 0)
  return batch and batch.id == id and range(writes, batch.first, batch.last, -1) or {}
end

-- a batch's first position, its id, 1 to put it back or 0 to discard it  Reply: 1 if it was set aside
function operations.release(first, id, is_wanted)
  local _, is_recovering = roll_call()
  local batch = entry_at(first + 0)
  if not batch or batch.id ~= id or batch.status == 'due' then return 0 end
  if is_wanted == '1' then
    -- Whoever puts an incomplete batch back has given up on the absent members.
    if batch.status == 'incomplete' then state.absent = 0 end
    change_status(batch, 'due')
  else
    finish_batch(batch.first, batch.last, is_recovering)
  end
  return 1
end

