-- The start of every control script: the keys, and whether their contents can be trusted.
--
-- KEYS  state     hash: the fields that `read_state` lists, and the pushes that are 'unpublished'
--       marks     sorted set: tag -> position of its last eviction
--       floors    hash: '<kind>:*' or '*' -> position of the last such mark that was trimmed
--       tokens    sorted set: token -> position, for the latest positions
--       readers   sorted set: reader -> the cursor that it sent with its last renewal
--       rows      hash: reader -> "<head at its last lease> <its count of renewals>"
--       holds     sorted set: "<tag> <holder>" -> expiry in milliseconds
--       held      hash: tag -> number of holds
--       backstop  sorted set: "<time in milliseconds> <writer> <tag> ..." -> position, for the recent
--                 evictions that may have come before their commits
--       intents   sorted set: "<id> <tag> ..." -> expiry in milliseconds, for the writes under way
--       and then the state and the marks of format 1
-- ARGV  1 a random number, 2 the channel, 3 the most marks to keep, 4 points of the history that the
--       caller has seen, each as "<epoch>:<position>:<token>", 5 'outage' if the caller has long been
--       waiting for Redis, 'pause' if it is a reader that has long sent nothing, or else the
--       milliseconds of silence that it takes for harmless; then the operation's, which it finds in `args`
-- Reply {the head as a point, floor, time in microseconds, replication id or '', access, number of
--       readers, the operation's reply}
--
-- The first eight keys always have a member, so that each exists unless Redis has dropped it.

local FORMAT = '2'
local PLACEHOLDER = '-'
local TOKENS_KEPT = 4096
-- The values of `access`. Only OPEN lets a reader take a lease, or have an entry validated.
local OPEN, GRACE, BESIDE_OLD = 0, 1, 2

local state, marks, floors, tokens, readers, rows, holds, held, backstop, intents, old_state, old_marks = unpack(KEYS)
local channel, args = ARGV[2], {}
for i = 6, #ARGV do
  args[i - 5] = ARGV[i]
end
local micros = read_clock(state)
local millis = math.floor(micros / 1000)
local server, epoch, head, token, floor
local access = OPEN
-- Times in milliseconds, and other numbers of the state that outlast a reset. Each is 0 if unknown.
local kept = {}
local KEPT = {
  'seen', -- when a script last ran, to within a few milliseconds
  'published', -- when pushes were last published, in a large fleet
  'renewed', -- when a reader last asked for a lease, unless one has left since
  'resumed', -- when the last silence ended
  'grace', -- 1 if that silence was an outage
  'old_until', -- when format 1 will count as gone, unless it acts again
}

-- '%d' is much quicker, but overflows on a 32-bit server.
local function integer(number)
  return string.format(number < 2147483648 and '%d' or '%.0f', number)
end

local function keep(field, value)
  if kept[field] ~= value then
    kept[field] = value
    redis.call('HSET', state, field, integer(value))
  end
end

local function least_cursor()
  local first = redis.call('ZRANGE', readers, '0', '0', 'WITHSCORES')
  return first[1] == '' and head or tonumber(first[2])
end

local function point()
  return epoch .. ':' .. integer(head) .. ':' .. token
end

-- Whether the caller has seen a position that this server lacks. A server that has gone back uses
-- the same numbers again, but not the same tokens.
local function is_behind_caller()
  for its_epoch, position, its_token in string.gmatch(ARGV[4], '(%x+):(%d+):(%x+)') do
    if its_epoch == epoch and its_token ~= token and tonumber(position) > head - TOKENS_KEPT
      and not redis.pcall('ZMSCORE', tokens, its_token)[1] then
      return true
    end
  end
end

-- Returns why the namespace cannot be used, if it cannot; whether the state can be trusted; and the
-- replication id that it was made under.
local function read_state()
  -- The replication id changes on a restart and on a failover, either of which can undo evictions.
  local info = try('INFO', 'replication') or ''
  local _, label_end = string.find(info, 'master_replid:', 1, true)
  server = label_end and string.sub(info, label_end + 1, label_end + 40) or ''
  local found = redis.pcall('HMGET', state, 'format', 'server', 'epoch', 'head', 'token', 'floor', unpack(KEPT))
  if found[1] and found[1] ~= FORMAT then
    return 'UNSUPPORTED a later release has moved this namespace to another format'
  end
  epoch, head, token, floor = found[3], tonumber(found[4]), found[5], tonumber(found[6])
  for i, field in ipairs(KEPT) do
    kept[field] = tonumber(found[6 + i]) or 0
  end
  local is_sound = epoch and head and token and floor
    and (found[2] == server or found[2] == '' or server == '')
    -- Entries expire by this clock, so setting it back would stretch their TTLs.
    and millis >= kept.seen - 2000
    and redis.call('EXISTS', unpack(KEYS, 1, 8)) == 8
    and not is_behind_caller()
  return nil, is_sound, found[2]
end

local function reply_with(reader_count, reply)
  return {point(), floor, micros, server, access, reader_count, reply}
end

