-- Removes a reader that has given up its lease.
--
-- ARGV  4 the reader
-- Reply 0

return control(function()
  change_readers(function()
    remove_reader(ARGV[4])
  end)
  return 0
end)
