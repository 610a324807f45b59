-- Removes the readers whose rows have stood still since the caller saw them, over a lease ago.
--
-- ARGV  4 the epoch at that time, then the reply that it got then
-- Reply {reader, row, ...}

return control(function()
  if ARGV[4] == epoch then
    change_readers(function()
      for i = 5, #ARGV, 2 do
        if ARGV[i] ~= '' and redis.call('HGET', rows, ARGV[i]) == ARGV[i + 1] then
          remove_reader(ARGV[i])
        end
      end
    end)
  end
  return redis.call('HGETALL', rows)
end)
