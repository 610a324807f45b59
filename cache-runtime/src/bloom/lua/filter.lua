-- A Bloom filter, and the one that is being built to replace it.
--
-- A filter is one string, so Redis keeps or loses it whole: a header of the server's replication id
-- (40 bytes), a generation (16), the number of bits (10) and of hashes (2), and then the bits.
--
-- KEYS  current, next; for 'upload' and 'finish' also the scan's own key
-- ARGV  'test', ids            -> for each: 1 if it may be there, 0 if not, -1 without a filter
--       'add', ids             -> 0
--       'begin', generation, bits, hashes -> the generation of `next`, which may have been there
--       'upload', offset, bytes           -> 0 if the scan's key has lost an earlier part, or 1
--       'finish', generation              -> 1 if that generation is now current, or 0
--       An id is two arguments, its hashes.

local HEADER = 68
local UPLOAD_LIFE = 60000
local current, next_filter, scan = KEYS[1], KEYS[2], KEYS[3]
local server = string.match(redis.call('INFO', 'replication'), 'master_replid:(%x+)')
if not server then
  return redis.error_reply('UNSUPPORTED INFO replication has no master_replid, by which a failover is noticed')
end

-- A filter of another server may lack adds that a failover or a restart undid. It is deleted, or it
-- could come back to its own server without the adds made here.
local function open(key)
  local header = redis.pcall('GETRANGE', key, 0, HEADER - 1)
  if type(header) == 'string' and string.sub(header, 1, 40) == server then
    local bits, hashes = tonumber(string.sub(header, 57, 66)), tonumber(string.sub(header, 67))
    if bits and hashes and redis.call('STRLEN', key) == HEADER + bits / 8 then
      return {generation = string.sub(header, 41, 56), bits = bits, hashes = hashes}
    end
  end
  if header ~= '' then
    redis.call('UNLINK', key)
  end
end

-- Runs `command` on each bit of an id, and stops with 0 if that is what GETBIT finds.
local function each_bit(command, key, filter, id, ...)
  local bits = filter.bits
  local first, step = math.fmod(ARGV[id], bits), math.fmod(ARGV[id + 1], bits)
  for i = 0, filter.hashes - 1 do
    local place = string.format('%d', HEADER * 8 + (first + i * step + i * i * i) % bits)
    if redis.call(command, key, place, ...) == 0 and command == 'GETBIT' then
      return 0
    end
  end
  return 1
end

local operations = {}

function operations.test()
  local filter, reply = open(current), {}
  for id = 2, #ARGV, 2 do
    reply[#reply + 1] = filter and each_bit('GETBIT', current, filter, id) or -1
  end
  return reply
end

function operations.add()
  for _, key in ipairs({current, next_filter}) do
    local filter = open(key)
    for id = 2, filter and #ARGV or 0, 2 do
      each_bit('SETBIT', key, filter, id, '1')
    end
  end
  return 0
end

function operations.begin()
  local filter, bits, hashes = open(next_filter), tonumber(ARGV[3]), tonumber(ARGV[4])
  if filter and filter.bits == bits and filter.hashes == hashes then
    return filter.generation
  end
  redis.call('UNLINK', next_filter)
  redis.call('SETRANGE', next_filter, HEADER + bits / 8 - 1, '\0')
  redis.call('SETRANGE', next_filter, 0, server .. ARGV[2] .. string.format('%010d%02d', bits, hashes))
  return ARGV[2]
end

function operations.upload()
  local offset = tonumber(ARGV[2])
  if offset > 0 and redis.call('STRLEN', scan) < HEADER + offset then
    return 0
  end
  redis.call('SETRANGE', scan, HEADER + offset, ARGV[3])
  redis.call('PEXPIRE', scan, UPLOAD_LIFE)
  return 1
end

function operations.finish()
  local filter = open(next_filter)
  if filter and filter.generation == ARGV[2] and redis.call('STRLEN', scan) == HEADER + filter.bits / 8 then
    redis.call('BITOP', 'OR', current, next_filter, scan)
    redis.call('UNLINK', next_filter)
  end
  redis.call('UNLINK', scan)
  filter = open(current)
  return filter and filter.generation == ARGV[2] and 1 or 0
end

return operations[ARGV[1]]()
