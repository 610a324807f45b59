-- Removes a reader that has given its lease back, unless it has asked for another since.
--
-- args  1 the reader, 2 its count of renewals
-- Reply 0

return control(function()
  local _, latest = read_row(args[1])
  if (latest or 0) <= tonumber(args[2]) then
    remove_reader(args[1])
    -- A silence from now on is idleness, unless another reader renews first.
    keep('renewed', 0)
  end
  return 0
end)
