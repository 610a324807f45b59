#!lua flags=no-writes
-- Finds what the ACL forbids, of the commands that only operators need.
--
-- KEYS  one key of the namespace
-- Reply {command, ...}

local forbidden = {}
for command, argument in pairs({SCAN = '0', STRLEN = KEYS[1]}) do
  local is_known, is_allowed = pcall(redis.acl_check_cmd, command, argument)
  if not (is_known and is_allowed) then
    forbidden[#forbidden + 1] = command
  end
end
table.sort(forbidden)
return forbidden
