-- A member is a process that has the queue open. It sends one operation at a time, and numbers them.
--
-- ARGV  1 the operation, 2 the member's id, 3 the operation's serial number, 4 the last serial that
--       Redis answered, 5 the ledger revision that the member has, 6 its lease, 7 the last position
--       that it pushed to, 8 how many unflushed writes it holds, 9 '1' on a new connection,
--       10 '1' while it restores the queue; then the arguments named above the operation
-- Reply nil if Redis has lost something that it told this member, which must then restore the queue;
--       0 if a migration is under way, and the operation must be sent again; otherwise
--       {revision, next position, writes lost before this run, and after it,
--        1 if the entries are the whole ledger, {entry, ...}, the roster or nil, the operation's reply}

-- A member that was silent for this long may have missed a failover.
local SILENCE = 2000
-- How long a silent member's row is kept: once its writes are finished, and at the most.
local ROW_LIFE, MAX_ROW_LIFE = 60 * 1000, 3600 * 1000

-- `heard_at` is by Redis's clock and `alive_at` by the queue's. While a member `is_awaited`, it has
-- yet to restore its writes, of which up to `missing` are gone. The last three describe its last push.
local ROW = '>dddddddddddd'

local function parse_member(id, row)
  local serial, revision, lease, heard_at, alive_at, position, held, is_awaited, missing, first, taken,
    pushed_at = struct.unpack(ROW, row or string.rep('\0', struct.size(ROW)))
  return {
    id = id, serial = serial, revision = revision, lease = lease, heard_at = heard_at,
    alive_at = alive_at, position = position, held = held, is_awaited = is_awaited, missing = missing,
    first = first, taken = taken, pushed_at = pushed_at,
  }
end

local function load_member(id) return parse_member(id, redis.call('HGET', members, id)) end

local function save_member(m)
  redis.call('HSET', members, m.id, struct.pack(ROW, m.serial, m.revision, m.lease, m.heard_at,
    m.alive_at, m.position, m.held, m.is_awaited, m.missing, m.first, m.taken, m.pushed_at))
end

local function silence_of(member) return state.clock - member.alive_at end

local me = load_member(ARGV[2])
local is_resent = tonumber(ARGV[3]) == me.serial
local everyone, is_recovering

-- A write may stay set aside long after its pusher has gone and been forgotten, so its loss is
-- counted here. An incomplete batch that has all its writes again is due.
local function review_set_aside()
  for _, text in ipairs(range(ledger, '-inf', '+inf', -1)) do
    local entry = parse_entry(text)
    if entry.status ~= 'due' and entry.status ~= 'finished' then
      local count = redis.call('ZCOUNT', writes, entry.first, entry.last)
      state.lost = state.lost + math.max(entry.count - count, 0)
      if entry.status == 'incomplete' and count > entry.last - entry.first then
        change_status(entry, 'due')
      elseif count ~= entry.count then
        -- The entry gets its true count, so that a loss is reported once, and a late return shows.
        change_status(entry, entry.status)
      end
    end
  end
end

-- Returns every member, and 1 if one is awaited. It gives up on those whose lease has run out.
-- Unless one of those has left the queue, it may only be paused. `state.absent` is the last position
-- that such a member may still give a write back to.
local function roll_call()
  if everyone then return everyone, is_recovering end
  everyone, is_recovering = {me}, me.is_awaited
  for id, row in pairs(read_hash(members)) do
    if id ~= me.id then
      local member = parse_member(id, row)
      local silence = silence_of(member)
      if member.is_awaited == 1 and silence >= member.lease then
        if member.missing > 0 and not is_finished(member.position) then
          state.lost, member.held = state.lost + member.missing, 0
        end
        if member.lease > 0 then state.absent = math.max(state.absent, member.position) end
        member.is_awaited, member.missing = 0, 0
        save_member(member)
      end
      if silence > MAX_ROW_LIFE or (silence > ROW_LIFE and (member.held == 0 or is_finished(member.position))) then
        redis.call('HDEL', members, id)
      else
        everyone[#everyone + 1] = member
        is_recovering = math.max(is_recovering, member.is_awaited)
      end
    end
  end
  if is_recovering == 0 and state.was_restored == 1 then
    state.was_restored = 0
    review_set_aside()
  end
  return everyone, is_recovering
end

-- The members to wait for if Redis loses data: {`state.absent`, id, position, held, lease, id, ...}
local function roster()
  local roll = roll_call()
  local flat = {state.absent}
  for _, member in ipairs(roll) do
    local is_alive = silence_of(member) < member.lease
    if member.position > 0 and (is_alive or (member.held > 0 and not is_finished(member.position))) then
      for _, value in ipairs({member.id + 0, member.position, member.held, member.lease}) do
        flat[#flat + 1] = value
      end
    end
  end
  return flat
end

-- Whether every living pusher has the ledger as of `revision`. A batch is flushed only then, so each
-- pusher can restore its writes into the very batch that the store may have seen.
local function is_confirmed(revision, first)
  for _, member in ipairs(roll_call()) do
    local is_involved = member.is_awaited == 1 or member.position >= first
    local patience = is_involved and member.lease or math.min(member.lease, SILENCE)
    if (is_involved or member.position > 0) and silence_of(member) < patience
      and member.revision < math.max(revision, state.barrier) then
      return false
    end
  end
  return true
end

local function run()
  local serial, answered, revision, lease, position, held = unpack(ARGV, 3, 8)
  local is_new_connection, is_restoring = ARGV[9] == '1', ARGV[10] == '1'
  if me.serial < tonumber(answered) then return false end
  if me.serial > tonumber(serial) then return redis.error_reply('LATE a later operation has run') end

  -- The queue's clock stands still while nobody can reach Redis, so an outage ends no lease.
  state.clock = state.clock + math.min(math.max(now - state.touched_at, 0), 1000)
  state.touched_at = now
  if is_new_connection or is_restoring or now - me.heard_at > SILENCE then
    -- Redis may have lost data that only another member would miss, so all must be heard again.
    state.revision = state.revision + 1
    state.barrier, state.must_jump = state.revision, 1
  end
  if not is_restoring and not migrate() then
    save_state()
    return 0
  end

  me.serial, me.revision, me.lease, me.held = serial + 0, revision + 0, lease + 0, held + 0
  me.heard_at, me.alive_at, me.position = now, state.clock, math.max(me.position, position)
  me.is_awaited, me.missing = is_restoring and 1 or 0, is_restoring and me.held or 0
  local lost_before = state.lost
  local reply = operations[ARGV[1]](unpack(ARGV, 11))

  local is_whole, entries, pushers = me.revision == 0 or is_new_connection, {}, false
  if not is_restoring then
    -- The roster comes first, since a roll call may change the ledger.
    if me.revision < state.revision or ARGV[1] ~= 'push' then pushers = roster() end
    if is_whole or me.revision < state.revision then
      entries = range(changes, is_whole and 0 or me.revision + 1, '+inf', -1)
    end
  end
  save_member(me)
  save_state()
  return {state.revision, state.next, lost_before, state.lost, is_whole and 1 or 0,
    entries, pushers, reply or false}
end

