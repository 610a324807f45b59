-- `control(operation)` runs an operation on a sound state, after deciding what access readers have.

-- No eviction fails, by default, unless Redis has been silent for longer than this.
local SILENCE_MILLIS = 450
-- Longer than a process takes to reconnect and deliver the evictions that it has queued.
local GRACE_MILLIS = 1250
-- A reader that is following asks for a lease several times in this span.
local RENEWAL_MILLIS = 300
-- How long format 1 must have been quiet to count as gone. It keeps its time in whole seconds.
local OLD_QUIET_MILLIS = 2000
local SEEN_STEP_MILLIS = 25
-- As many as a renewal sends.
local MAX_KEPT_WINDOWS = 4096
-- Longer than a window, for readers that hear of it late. `inbox.rs` has the same number.
local BACKSTOP_MILLIS = 5000

local function is_forgettable(window)
  return (tonumber(string.match(window, '^%d+')) or 0) < millis - BACKSTOP_MILLIS
end

-- Older rows have lower positions, so a few looks find at least half of the old ones.
local function forget_windows()
  for power = 0, 12 do
    local last = integer(2 ^ power - 1)
    local row = redis.call('ZRANGE', backstop, last, last)[1]
    if not (row and is_forgettable(row)) then
      return
    end
    redis.call('ZREMRANGEBYRANK', backstop, '0', last)
  end
end

-- Whatever was evicted may be back, so a new epoch begins. Leases of the old one may still be
-- running: the placeholder never acknowledges, which makes evictors wait them out.
local function reset()
  local random = redis.sha1hex(ARGV[1] .. server .. integer(micros))
  -- A commit may still be on its way, so the backstop's windows stay open. They take position 1, since a
  -- process that has yet to hear of them relies on there being none at 0.
  local windows = {}
  for _, row in ipairs(redis.pcall('ZRANGE', backstop, -MAX_KEPT_WINDOWS, -1)) do
    windows[#windows + 1] = not is_forgettable(row) and row or nil
  end
  epoch, head, token, floor = string.sub(random, 1, 16), math.min(#windows, 1), string.sub(random, 17, 32), 0
  redis.call('UNLINK', unpack(KEYS, 1, 9))
  for _, row in ipairs(windows) do
    -- If the clock has gone back, a row from its future would keep all later ones from being forgotten.
    local opened, subject = string.match(row, '^(%d+)(.*)')
    redis.call('ZADD', backstop, head, integer(math.min(tonumber(opened), millis)) .. subject)
  end
  redis.call('HSET', state, 'format', FORMAT, 'server', server, 'epoch', epoch, 'head', head, 'token', token, 'floor', 0)
  for _, field in ipairs(KEPT) do
    redis.call('HSET', state, field, integer(kept[field]))
  end
  redis.call('ZADD', marks, -1, '')
  redis.call('HSET', floors, '*', 0)
  redis.call('ZADD', tokens, head, token)
  redis.call('ZADD', readers, '+inf', '', 0, PLACEHOLDER)
  redis.call('HSET', rows, '', '', PLACEHOLDER, '0 0')
  redis.call('ZADD', holds, '+inf', '')
  redis.call('HSET', held, '', 0)
end

-- Writers may have returned during an outage with their evictions queued, so a grace follows it.
-- A silence was an outage if a caller says so, or if readers were following and the one that ends it
-- was not simply paused.
local function notice_outage()
  local is_new = false
  if millis - kept.seen >= SILENCE_MILLIS then
    is_new = kept.renewed > 0 and kept.renewed >= kept.seen - RENEWAL_MILLIS
      and (ARGV[5] == 'outage' or millis - kept.seen >= (tonumber(ARGV[5]) or math.huge))
    keep('resumed', millis)
    keep('grace', is_new and 1 or 0)
  end
  if millis < kept.resumed + GRACE_MILLIS and millis > kept.resumed - GRACE_MILLIS then
    is_new = is_new or kept.grace == 0 and ARGV[5] == 'outage'
    keep('grace', is_new and 1 or kept.grace)
    access = kept.grace == 1 and GRACE or OPEN
  end
  -- Without a replication id, an outage is the only sign of a restart or a failover.
  if is_new and server == '' then
    reset()
  end
end

-- Every process of format 1 that acts makes that format's state, and its evictions do not come here.
local function notice_old_release()
  local second = tonumber(redis.pcall('HGET', old_state, 'second'))
  if second then
    local quiet_at = second * 1000 + OLD_QUIET_MILLIS
    -- A time far ahead was written before the clock was set back.
    keep('old_until', math.max(kept.old_until, quiet_at <= millis + 2 * OLD_QUIET_MILLIS and quiet_at or 1))
  end
  if kept.old_until > millis and kept.old_until <= millis + 2 * OLD_QUIET_MILLIS then
    access = BESIDE_OLD
  elseif kept.old_until > 0 then
    kept.old_until = 0
    redis.call('UNLINK', old_state, old_marks)
    reset()
  end
end

local function remove_reader(reader)
  redis.call('ZREM', readers, reader)
  redis.call('HDEL', rows, reader)
end

-- Returns the head that a reader was shown with its last lease, and its count of renewals then.
local function read_row(reader)
  local shown, count = string.match(redis.call('HGET', rows, reader) or '', '^(%d+) (%d+)')
  return tonumber(shown), tonumber(count)
end

local function control(operation)
  local refusal, is_sound, recorded_server = read_state()
  if refusal then
    return redis.error_reply(refusal)
  elseif not is_sound then
    reset()
  elseif recorded_server == '' and server ~= '' then
    redis.call('HSET', state, 'server', server)
  end
  local function run()
    notice_outage()
    notice_old_release()
    if math.abs(millis - kept.seen) >= SEEN_STEP_MILLIS then
      keep('seen', millis)
      evict_for_the_dead()
      forget_windows()
    end
    local reply = operation()
    return reply_with(redis.call('ZCARD', readers) - 1, reply)
  end
  local ok, reply = pcall(run)
  if ok then
    return reply
  end
  -- Another program has written over a control key.
  local message = type(reply) == 'table' and reply.err or tostring(reply)
  if not string.find(message, 'WRONGTYPE', 1, true) then
    return redis.error_reply(message)
  end
  redis.call('UNLINK', intents)
  reset()
  return run()
end

