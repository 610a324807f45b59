-- Tells an evictor how far the readers that it waits for have come, after removing those that it has
-- waited a whole lease for.
--
-- It removes only the readers that have had no lease since the eviction. One that has renewed and not
-- acknowledged holds a lease, and the next evictor must still wait for it.
--
-- args  1 the epoch and 2 the position of an eviction that is a lease old, or 0; then up to 1,000 readers
-- Reply for each reader its cursor, or the head if it is no longer listed. The reader '*' stands for
--       them all, and has the least cursor.

return control(function()
  local position, reply = tonumber(args[2]), {}
  if args[1] == epoch and position > 0 then
    for _, reader in ipairs(redis.call('ZRANGE', readers, '-inf', '(' .. args[2], 'BYSCORE')) do
      if (read_row(reader) or 0) < position then
        remove_reader(reader)
      end
    end
  end
  if #args > 2 then
    for i, cursor in ipairs(redis.call('ZMSCORE', readers, unpack(args, 3))) do
      reply[i] = args[i + 2] == '*' and least_cursor() or tonumber(cursor) or head
    end
  end
  return reply
end)
