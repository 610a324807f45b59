-- Moves a queue of format 1 into this format. Its keys stay valid, so that processes of that format
-- can go on pushing during a deploy. Their flushers are kept out, or two orders would mix.

-- Does a bounded part of the work. Returns whether nothing is left. Its helpers are made inside it,
-- so that a queue with nothing to migrate does not pay for them at each push.
local function migrate()
  local old = read_hash(KEYS[7])
  if not old.format then return true end

  local old_state, old_stream, old_batches, old_records = unpack(KEYS, 7)
  -- The holder of format 1's turn, which passes to its flushers again if this format falls out of use.
  local HOLDER, TURN = 'format 2', 60000
  local OLD_STATUS = {new = 'due', back = 'due', failed = 'failed', undecodable = 'undecodable'}
  local OLD_HEADER = '\0\0\0\1v\0\0\0\0011\0\0\0\1w'

  -- A record is its fields, each after its length. One with unknown fields is kept whole, behind a byte
  -- that starts no MessagePack value, so that it is set aside and not misread.
  local function write_of(record)
    local write = record:sub(#OLD_HEADER + 5)
    if record == OLD_HEADER .. struct.pack('>I4', #write) .. write then return write end
    return '\193' .. record
  end

  -- The batch keeps its id and its sequence, since it may have been committed under them.
  local function migrate_batch(batch)
    local records, list, at = redis.call('HGET', old_records, batch.id) or '', {}, 1
    while at + 3 <= #records do
      local length = struct.unpack('>I4', records, at)
      list[#list + 1] = write_of(records:sub(at + 4, at + 3 + length))
      at = at + 4 + length
    end
    batch.first = math.max(state.next + 1, batch.sequence)
    append(batch.first, batch.pushed_at, list)
    batch.last = batch.first + #list - 1
    if #list > 0 then add_batch(batch) end
    state.must_jump = 1
    redis.call('HDEL', old_batches, batch.id)
    redis.call('HDEL', old_records, batch.id)
  end

  local function oldest_old_batch()
    local oldest
    for id, note in pairs(read_hash(old_batches)) do
      local place, sequence, pushed_at = note:match('(%a+) (%d+) %d+ %d+ (%d+)')
      if not oldest or sequence + 0 < oldest.sequence then
        oldest = {
          status = OLD_STATUS[place], id = id, sequence = sequence + 0, pushed_at = pushed_at + 0,
          sealed_at = sequence + 0, step = 0,
        }
      end
    end
    return oldest
  end

  -- Returns how many entries are left in the stream.
  local function migrate_stream(old)
    local entries, list = redis.call('XRANGE', old_stream, '-', '+', 'COUNT', PAGE), {}
    if #entries == 0 then return 0 end
    for i, entry in ipairs(entries) do
      local fields = entry[2]
      for j = 1, #fields do fields[j] = struct.pack('>I4', #fields[j]) .. fields[j] end
      list[i] = write_of(table.concat(fields))
    end
    local before, left = state.bytes, redis.call('XLEN', old_stream) - #list
    local first = math.max(next_position(), (old.sequence or 0) + 1)
    append(first, tonumber(entries[1][1]:match('%d+')), list)
    redis.call('XTRIM', old_stream, 'MAXLEN', left)
    local bytes = left > 0 and math.max((old.bytes or 0) - (state.bytes - before), 0) or 0
    redis.call('HSET', old_state, 'sealed', (old.sealed or 0) + #list, 'bytes', bytes)
    return left
  end

  if old.format ~= '1' then error(redis.error_reply(ANOTHER_FORMAT)) end
  if old.holder ~= HOLDER and (old.holder or '') ~= '' then
    -- One of its flushers may be writing a batch, so the rest of that turn is waited out.
    state.holder, state.since, state.span = 0, old.since + 0, old.span + 0
  end
  if old.holder ~= HOLDER or math.abs(now - old.since) > 1000 then
    redis.call('HSET', old_state, 'holder', HOLDER, 'since', now, 'span', TURN, 'sealed_bytes', 0)
  end
  local batch = oldest_old_batch()
  if batch then migrate_batch(batch) end
  return not batch and migrate_stream(old) == 0
end

