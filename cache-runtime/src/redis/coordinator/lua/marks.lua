-- Recording evictions and publishing them, and ending the holds and intents that have lapsed.

-- A push with more than this leaves its contents out, and the readers fetch them.
local MAX_PUSH_BYTES = 65536
-- Each message makes every reader answer. In a fleet this large, pushes are gathered for so long for each
-- reader, which bounds the share of Redis's time that this takes. `fleet.rs` has the same numbers.
local LARGE_FLEET, MILLIS_FOR_EACH_READER = 20, 0.05
-- Past this many kinds, a trimmed mark raises the floor of the whole namespace.
local MAX_FLOORS = 1024
local MAX_TAGS = 1000

local function trim_marks()
  local excess = math.min(redis.call('ZCARD', marks) - 1 - ARGV[3], 2000)
  if excess <= 0 then
    return
  end
  local oldest, raised = redis.call('ZRANGE', marks, 1, excess, 'WITHSCORES'), {}
  for i = 1, #oldest, 2 do
    raised[oldest[i] == '*' and '*' or string.match(oldest[i], '^[^:]*') .. ':*'] = oldest[i + 1]
  end
  floor = tonumber(oldest[#oldest])
  for kind, position in pairs(raised) do
    if kind == '*' or redis.call('HLEN', floors) > MAX_FLOORS and redis.call('HEXISTS', floors, kind) == 0 then
      kind, position = '*', integer(floor)
    end
    redis.call('HSET', floors, kind, position)
  end
  redis.call('ZREMRANGEBYRANK', marks, 1, excess)
end

local function held_among(tags)
  local found = {}
  if #tags > 0 and redis.call('HLEN', held) > 1 then
    for _, tag in ipairs(tags) do
      if redis.call('HEXISTS', held, tag) == 1 then
        found[#found + 1] = tag
      end
    end
  end
  return found
end

-- Publishes a push after those that have waited, and returns that message. If it is too soon for
-- another message, the push waits too. Then this returns the push alone, and for how many milliseconds
-- the caller is to wait before it flushes, or 0 if another evictor has that duty.
local function publish(push, is_flush)
  local count, waiting = redis.call('ZCARD', readers) - 1, redis.call('HGET', state, 'unpublished')
  local message = waiting and waiting .. '\t' .. push or push
  if count >= LARGE_FLEET then
    local left = math.min(count * MILLIS_FOR_EACH_READER, 100) - math.abs(millis - kept.published)
    if left > 0 and not is_flush and #message < MAX_PUSH_BYTES then
      redis.call('HSET', state, 'unpublished', message)
      return push, waiting and 0 or math.ceil(left)
    end
    keep('published', millis)
  end
  if waiting then
    redis.call('HDEL', state, 'unpublished')
  end
  redis.call('PUBLISH', channel, message)
  return message
end

-- Marks the tags at a new position, and returns the push that tells the readers so. `push.rs`
-- describes the push and `reply_to`.
local function mark(tags, windows, reply_to)
  local before, members = token, {}
  head = head + 1
  token = string.sub(redis.sha1hex(before .. ARGV[1]), 1, 16)
  local position = integer(head)
  for i = 1, #tags do
    members[2 * i - 1] = position
    members[2 * i] = tags[i]
  end
  if #tags > 0 and redis.call('ZADD', marks, unpack(members)) > 0 then
    trim_marks()
  end
  redis.call('HSET', state, 'head', position, 'token', token, 'floor', integer(floor))
  redis.call('ZADD', tokens, position, token)
  if head % 64 == 0 then
    redis.call('ZREMRANGEBYRANK', tokens, 0, -TOKENS_KEPT - 1)
  end
  -- Format 1 takes the loss of its state for a failover, and forgets every entry.
  if access == BESIDE_OLD then
    redis.call('UNLINK', old_state)
  end
  local contents = table.concat({table.concat(tags, ' '), table.concat(held_among(tags), ' '), unpack(windows)}, '\n')
  if #contents > MAX_PUSH_BYTES then
    before, contents = '-', '\n'
  end
  return 'E' .. point() .. ' ' .. before .. ' ' .. reply_to .. '\n' .. contents
end

-- The caller must mark the tag: a hold ends only by becoming an eviction.
local function unhold(tag, hold)
  if redis.call('ZREM', holds, hold) == 1 and redis.call('HINCRBY', held, tag, -1) <= 0 then
    redis.call('HDEL', held, tag)
  end
end

local function evict_for_the_dead()
  local function lapsed(key)
    return ipairs(redis.call('ZRANGE', key, '-inf', integer(millis), 'BYSCORE', 'LIMIT', 0, 256))
  end
  local tags = {}
  for i, hold in lapsed(holds) do
    tags[i] = string.match(hold, '^%S+')
    unhold(tags[i], hold)
  end
  for _, intent in lapsed(intents) do
    if #tags < MAX_TAGS then
      redis.call('ZREM', intents, intent)
      for tag in string.gmatch(intent, ' (%S+)') do
        tags[#tags + 1] = tag
      end
    end
  end
  if #tags > 0 then
    -- The evictors of any pushes that wait need an answer.
    publish(mark(tags, {}, redis.call('HEXISTS', state, 'unpublished') == 1 and '*' or '-'), true)
  end
end

