-- The start of every control script. `control(operation)` runs it on a sound state.
--
-- KEYS  state    hash: format, server, epoch, head, floor, beat, second
--       marks    sorted set: tag -> position of its last eviction
--       readers  sorted set: reader -> position that it has applied (its ack)
--       rows     hash: reader -> "<head at its last renewal> <beat>"
--       holds    sorted set: "<tag> <holder>" -> expiry in milliseconds
--       held     hash: tag -> number of holds
--       backstop sorted set: "<time in milliseconds> <writer> <tag> ..." -> position, for the recent
--                evictions that may have come before their commits. It alone may be missing.
-- ARGV  1 a random number, 2 the channel, 3 the most marks to keep; the operation's from 4 on
-- Reply {epoch, head, floor, time in microseconds, least ack, number of readers, operation's reply}
--
-- Each collection has the member '', so that it exists unless Redis has dropped it.

local FORMAT = '1'
local PLACEHOLDER = '-'
local state, marks, readers, rows, holds, held, backstop = unpack(KEYS)
local channel = ARGV[2]
local clock = redis.call('TIME')
local micros = clock[1] * 1000000 + clock[2]
local millis = math.floor(micros / 1000)
local epoch, head, floor

local function integer(number)
  return string.format('%.0f', number)
end

-- Whatever was evicted may be back, so every entry becomes a miss. Leases of the old epoch may still
-- be running: the placeholder never acknowledges, which makes evictors wait them out.
local function reset(server)
  epoch = string.sub(redis.sha1hex(ARGV[1] .. server .. integer(micros)), 1, 16)
  head, floor = 0, 0
  redis.call('UNLINK', unpack(KEYS))
  redis.call('HSET', state, 'format', FORMAT, 'server', server, 'epoch', epoch, 'head', 0, 'floor', 0, 'second', clock[1])
  redis.call('ZADD', marks, -1, '')
  redis.call('ZADD', readers, '+inf', '', 0, PLACEHOLDER)
  redis.call('HSET', rows, '', '', PLACEHOLDER, '0 0')
  redis.call('ZADD', holds, '+inf', '')
  redis.call('HSET', held, '', 0)
end

local function least_ack()
  local first = redis.call('ZRANGE', readers, 0, 0, 'WITHSCORES')
  return first[1] == '' and head or tonumber(first[2])
end

local least
-- Changes the readers, and tells evictors if that lets them return.
local function change_readers(change)
  local before = least_ack()
  change()
  least = least_ack()
  if least > before then
    redis.call('PUBLISH', channel, 'a' .. epoch .. integer(least))
  end
end

local function remove_reader(reader)
  redis.call('ZREM', readers, reader)
  redis.call('HDEL', rows, reader)
end

local function wake_readers()
  redis.call('PUBLISH', channel, 'w')
end

-- Takes at most 1,000 tags.
local function mark(tags)
  head = head + 1
  local position, members = integer(head), {}
  for i, tag in ipairs(tags) do
    members[2 * i - 1], members[2 * i] = position, tag
  end
  redis.call('HSET', state, 'head', position)
  if redis.call('ZADD', marks, unpack(members)) > 0 then
    local excess = math.min(redis.call('ZCARD', marks) - 1 - ARGV[3], 2000)
    if excess > 0 then
      floor = tonumber(redis.call('ZRANGE', marks, excess, excess, 'WITHSCORES')[2])
      redis.call('ZREMRANGEBYRANK', marks, 1, excess)
      redis.call('HSET', state, 'floor', integer(floor))
    end
  end
end

-- The caller must mark the tag: a hold ends only by becoming an eviction.
local function unhold(tag, hold)
  if redis.call('ZREM', holds, hold) == 1 and redis.call('HINCRBY', held, tag, -1) <= 0 then
    redis.call('HDEL', held, tag)
  end
end

local function expire_holds()
  local tags = {}
  for i, hold in ipairs(redis.call('ZRANGE', holds, '-inf', millis, 'BYSCORE', 'LIMIT', 0, 256)) do
    tags[i] = string.match(hold, '^%S+')
    unhold(tags[i], hold)
  end
  if #tags > 0 then
    mark(tags)
    wake_readers()
  end
end

-- Returns why the namespace cannot be used, if it cannot; the server's id; whether the state can be
-- trusted; and whether a new second has begun.
local function read_state()
  -- The replication id changes on a restart and on a failover, either of which can undo evictions.
  local info = redis.call('INFO', 'replication')
  local _, label_end = string.find(info, 'master_replid:', 1, true)
  if not label_end then
    return 'UNSUPPORTED INFO replication has no master_replid, by which a failover is noticed'
  end
  local server = string.sub(info, label_end + 1, label_end + 40)
  local found = redis.pcall('HMGET', state, 'format', 'server', 'epoch', 'head', 'floor', 'second')
  if found[1] and found[1] ~= FORMAT then
    return 'UNSUPPORTED a later release has moved this namespace to another format'
  end
  epoch, head, floor = found[3], tonumber(found[4]), tonumber(found[5])
  -- Entries expire by this clock, so setting it back would stretch their TTLs.
  local second, last_second = tonumber(clock[1]), tonumber(found[6]) or 0
  local is_sound = epoch and head and floor and found[2] == server and second >= last_second - 1
    and redis.call('EXISTS', state, marks, readers, rows, holds, held) == 6
  return nil, server, is_sound, second > last_second
end

local function control(operation)
  local refusal, server, is_sound, is_new_second = read_state()
  if refusal then
    return redis.error_reply(refusal)
  elseif not is_sound then
    reset(server)
  elseif is_new_second then
    redis.call('HSET', state, 'second', clock[1])
  end
  local function run()
    expire_holds()
    local reply = operation()
    return {epoch, head, floor, micros, least or least_ack(), redis.call('ZCARD', readers) - 1, reply}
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
  reset(server)
  return run()
end
