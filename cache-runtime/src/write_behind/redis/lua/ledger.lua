-- The ledger says what has become of each range of positions. Its entries never overlap, and a write
-- that none covers is not in a batch yet. Every member keeps a copy.
--
-- An entry is the words: status id first last sequence pushed_at sealed_at step count bytes revision
--   status     due; failed, undecodable or incomplete, which are set aside; or finished, which is
--              flushed or discarded
--   sealed_at  when the batch was sealed, or the one that it was split from, in microseconds
--   step       how many changes it has had since then. A finished range has 1 if it spans a closed gap.
--   count      the writes of a batch that is set aside, and then their bytes. A restored batch may have
--              fewer writes than positions, since a push whose reply was lost is sent anew.

-- The gaps between this many of the latest entries stay open for writes that are restored late.
local OPEN_ENTRIES = 1000

local function parse_entry(text)
  if not text then return nil end
  local status, id, first, last, sequence, pushed_at, sealed_at, step, count, bytes, revision =
    text:match('(%a+) (%S+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+)')
  return {
    text = text, status = status, id = id, first = first + 0, last = last + 0, sequence = sequence + 0,
    pushed_at = pushed_at + 0, sealed_at = sealed_at + 0, step = step + 0, count = count + 0,
    bytes = bytes + 0, revision = revision + 0,
  }
end

local function count_set_aside(entry, sign)
  state.aside = state.aside + sign
  state.aside_bytes = state.aside_bytes + sign * entry.bytes
end

local function add_entry(entry)
  state.revision = state.revision + 1
  local text = string.format('%s %s %.0f %.0f %.0f %.0f %.0f %.0f %.0f %.0f %.0f',
    entry.status, entry.id, entry.first, entry.last, entry.sequence, entry.pushed_at,
    entry.sealed_at, entry.step, entry.count, entry.bytes, state.revision)
  redis.call('ZADD', ledger, entry.first, text)
  redis.call('ZADD', changes, state.revision, text)
  if entry.status == 'due' then
    redis.call('ZADD', due, entry.first, text)
  elseif entry.status ~= 'finished' then
    count_set_aside(entry, 1)
  end
end

local function remove_entry(entry)
  redis.call('ZREM', ledger, entry.text)
  redis.call('ZREM', changes, entry.text)
  if entry.status == 'due' then
    redis.call('ZREM', due, entry.text)
  elseif entry.status ~= 'finished' then
    count_set_aside(entry, -1)
  end
end

local function add_batch(batch)
  local list = batch.status ~= 'due' and range(writes, batch.first, batch.last, -1) or {}
  batch.count, batch.bytes = #list, size_of(list)
  add_entry(batch)
end

local function change_status(batch, status)
  remove_entry(batch)
  batch.status, batch.step = status, batch.step + 1
  add_batch(batch)
end

-- The last entry that starts at or before a position, and the first that starts at or after one.
local function entry_up_to(position)
  return parse_entry(redis.call('ZRANGE', ledger, position, '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, 1)[1])
end

local function entry_from(position)
  return parse_entry(range(ledger, position, '+inf', 1)[1])
end

local function entry_at(position)
  local entry = entry_up_to(position)
  if entry and entry.last >= position then return entry end
end

-- The oldest write that is in no batch. `state.cursor` saves passing over those set aside each time.
local function oldest_unsealed()
  while true do
    local write = range(writes, state.cursor, '+inf', 1)[1]
    local entry = write and entry_at((header_of(write)))
    if not entry then return write end
    state.cursor = entry.last + 1
  end
end

local function entries_between(first, last)
  local found = {entry_at(first)}
  for _, text in ipairs(range(ledger, first + 1, last, -1)) do
    found[#found + 1] = parse_entry(text)
  end
  return found
end

local function is_finished(position)
  local entry = entry_at(position)
  return entry ~= nil and entry.status == 'finished'
end

-- Deletes the writes of a range, and records that they must never be queued again.
local function finish(first, last, step)
  local known = entry_at(first)
  if known and known.status == 'finished' and known.last >= last then return end
  delete_writes(first, last)
  local joined = {
    status = 'finished', id = '-', first = first, last = last,
    sequence = 0, pushed_at = 0, sealed_at = 0, step = step or 0, count = 0, bytes = 0,
  }
  for _, entry in ipairs(entries_between(first - 1, last + 1)) do
    if entry.status == 'finished' then
      joined.first, joined.last = math.min(joined.first, entry.first), math.max(joined.last, entry.last)
      joined.step = math.max(joined.step, entry.step)
      remove_entry(entry)
    elseif entry.last >= first and entry.first <= last then
      remove_entry(entry)
    end
  end
  add_entry(joined)
end

-- Joins two neighbours in the ledger if both are finished and no write lies between them.
local function close_gap(before, after)
  if before and after and before.status == 'finished' and after.status == 'finished'
    and redis.call('ZCOUNT', writes, before.last + 1, after.first - 1) == 0 then
    finish(before.last + 1, after.first - 1, 1)
  end
end

-- Finishes a batch, and keeps the ledger bounded. No finished range is ever forgotten, or an old
-- snapshot could bring its writes back. The gaps between old ones are closed instead, up to the
-- position `state.closed`. That waits while a member may yet restore something into one.
local function finish_batch(first, last, is_recovering)
  finish(first, last)
  if is_recovering == 1 then
    state.closed = 0
    return
  end
  if first <= state.closed then
    local entry = entry_at(first)
    close_gap(entry_up_to(entry.first - 1), entry)
    close_gap(entry, entry_from(entry.last + 1))
  end
  local horizon = parse_entry(redis.call('ZRANGE', ledger, -OPEN_ENTRIES, -OPEN_ENTRIES)[1])
  if not horizon then return end
  for _, text in ipairs(redis.call('ZRANGE', ledger, state.closed + 1, horizon.first, 'BYSCORE')) do
    local entry = parse_entry(text)
    close_gap(entry_up_to(entry.first - 1), entry)
  end
  state.closed = horizon.first
end
