-- Reads a queue for an operator, who is no member of it. It changes nothing.
--
-- ARGV  'describe', or 'read' and a batch's first and last position

-- Reply nil if there is no such queue, or {all writes, their bytes, the age of the oldest that is not
--       set aside, the tries that the first batch in line has had, writes lost, the time,
--       {entry of a batch that is set aside, ...}}
function operations.describe()
  if not format then return false end
  local first, unsealed, aside = parse_entry(range(due, '-inf', '+inf', 1)[1]), oldest_unsealed(), {}
  local oldest = math.min(first and first.pushed_at or now, unsealed and select(2, header_of(unsealed)) or now)
  for _, text in ipairs(state.aside > 0 and range(ledger, '-inf', '+inf', -1) or {}) do
    local status = text:match('%a+')
    if status ~= 'due' and status ~= 'finished' then aside[#aside + 1] = text end
  end
  local attempts = first and first.revision == state.turn_revision and state.attempt or 0
  return {redis.call('ZCARD', writes), state.bytes, math.max(now - oldest, 0), attempts, state.lost, now, aside}
end

-- Reply {write, ...}
function operations.read(first, last)
  return range(writes, first, last, -1)
end

return operations[ARGV[1]](unpack(ARGV, 2))
