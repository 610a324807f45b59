-- A member gives back what Redis has lost: the roster, then the ledger, then its writes. Members may
-- do so in any order, and more than once. Nothing is flushed meanwhile. The roster comes first, so that
-- no batch is ever there without the list of those who have yet to fill it.

-- Whether a batch that a member remembers replaces an entry that overlaps it.
local function supersedes(batch, entry)
  if entry.status == 'finished' then return false end
  if batch.sealed_at == entry.sealed_at then return batch.step > entry.step end
  -- Writes are sealed a second time only if their pushers never learned of the first, which therefore
  -- was not flushed. So the later batch stands, unless this Redis has just given the earlier to a flush.
  return batch.sealed_at > entry.sealed_at and entry.revision ~= state.turn_revision
end

local function restore_batch(batch)
  local overlapped = entries_between(batch.first, batch.last)
  for _, entry in ipairs(overlapped) do
    if not supersedes(batch, entry) then return end
  end
  for _, entry in ipairs(overlapped) do remove_entry(entry) end
  add_entry(batch)
end

-- entry...
function operations.restore_ledger(...)
  for _, text in ipairs({...}) do
    local entry = parse_entry(text)
    if entry.status == 'finished' then
      finish(entry.first, entry.last, entry.step)
    else
      restore_batch(entry)
    end
    state.next = math.max(state.next, entry.last + 1)
  end
  state.cursor, state.closed, state.was_restored = 0, 0, 1
end

-- stored write...
function operations.restore_writes(...)
  for _, write in ipairs({...}) do
    local position = header_of(write)
    if not is_finished(position) and redis.call('ZADD', writes, position, write) == 1 then
      state.bytes = state.bytes + #write + PADDING
    end
    state.next = math.max(state.next, position + 1)
  end
  state.cursor, state.was_restored = 0, 1
end

-- the next position as the member last saw it, then the roster
function operations.restore_roster(next_seen, absent, ...)
  state.next, state.absent = math.max(state.next, next_seen), math.max(state.absent, absent)
  local flat = {...}
  for i = 1, #flat, 4 do
    local member, position, held = load_member(flat[i]), flat[i + 1] + 0, flat[i + 2] + 0
    if member.id ~= me.id and member.position < position then
      member.position, member.held, member.missing, member.lease = position, held, held, flat[i + 3] + 0
      member.is_awaited, member.revision, member.alive_at = 1, 0, state.clock
      save_member(member)
    end
  end
end

