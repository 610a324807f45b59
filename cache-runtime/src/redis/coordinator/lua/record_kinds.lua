-- Adds a program's cluster kinds to the state's field `kinds`, whose words are separated by spaces.
--
-- args  '<kind>:<number of ids>', or '?' for kinds that cannot be listed
-- Reply 0

local MAX_BYTES = 65536

return control(function()
  local list = redis.call('HGET', state, 'kinds') or ''
  local known, added, size = {}, {}, #list
  for word in string.gmatch(list, '%S+') do
    known[word] = true
  end
  for _, word in ipairs(args) do
    -- A full list says that it is incomplete.
    if not known[word] and size + #word >= MAX_BYTES then
      word = '?'
    end
    if not known[word] then
      known[word], added[#added + 1], size = true, word, size + #word + 1
    end
  end
  if #added > 0 then
    redis.call('HSET', state, 'kinds', list .. table.concat(added, ' ') .. ' ')
  end
  return 0
end)
