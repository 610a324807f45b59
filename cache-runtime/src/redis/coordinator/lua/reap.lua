-- Removes the readers whose rows have stood still since the caller saw them, over a lease ago.
--
-- args  1 the epoch at that time, then the reply that it got then
-- Reply {reader, row, ...}

return control(function()
  for i = 2, args[1] == epoch and #args or 0, 2 do
    if args[i] ~= '' and redis.call('HGET', rows, args[i]) == args[i + 1] then
      remove_reader(args[i])
    end
  end
  return redis.call('HGETALL', rows)
end)
