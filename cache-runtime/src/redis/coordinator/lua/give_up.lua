-- Removes the readers that an evictor has waited a whole lease for.
--
-- Only those that have not renewed since the eviction: their leases have run out. One that has
-- renewed and not yet acknowledged holds a lease, and the next evictor must still wait for it.
--
-- ARGV  4 the eviction's epoch, 5 its position
-- Reply 0

return control(function()
  if ARGV[4] == epoch then
    change_readers(function()
      for _, reader in ipairs(redis.call('ZRANGE', readers, '-inf', '(' .. ARGV[5], 'BYSCORE')) do
        local seen = string.match(redis.call('HGET', rows, reader) or '0', '^%d+')
        if tonumber(seen) < tonumber(ARGV[5]) then
          remove_reader(reader)
        end
      end
    end)
  end
  return 0
end)
