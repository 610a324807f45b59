-- The server's clock, for scripts that need it on servers that refuse TIME too.

-- Returns the reply, or nil if the server refuses the command. Asking the ACL first keeps refusals
-- out of its log.
local function try(...)
  local is_known, is_allowed = pcall(redis.acl_check_cmd, ...)
  local reply = (is_allowed or not is_known) and redis.pcall(...)
  if reply and not (type(reply) == 'table' and reply.err) then
    return reply
  end
end

-- Returns the time in microseconds. Without TIME it is a key's expiry less its remaining life, so
-- `key` is given an expiry for a moment if it has none.
local function read_clock(key)
  local time = try('TIME')
  if time then
    return time[1] * 1000000 + time[2]
  end
  local life = redis.call('PTTL', key)
  if life == -2 then
    redis.call('SET', key, '', 'PX', 60000)
  elseif life == -1 then
    redis.call('PEXPIRE', key, 60000)
  end
  local millis = redis.call('PEXPIRETIME', key) - redis.call('PTTL', key)
  if life < 0 then
    redis.call(life == -2 and 'UNLINK' or 'PERSIST', key)
  end
  return millis * 1000
end

