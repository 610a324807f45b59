-- Shared by the scripts that end a lock. ARGV[1] is the channel.

local function owner_if(lock, token)
  local owner = redis.pcall('GET', lock)
  return type(owner) == 'string' and string.sub(owner, 1, 16) == token and owner
end

-- Returns whether the lock was this token's.
local function release(lock, token)
  local owner = owner_if(lock, token)
  if owner then
    redis.call('UNLINK', lock)
    if #owner > 16 then
      redis.call('PUBLISH', ARGV[1], 'l' .. string.sub(lock, -17, -2))
    end
  end
  return owner
end
