-- Puts back a job that Redis has lost, from the copy of its record.
-- A sweep's children come before the sweep.

local function replace(id, fields)
  local status = get(id, 'status')
  if status then
    index('ZREM', id, '*')
    index('ZREM', id, status)
  elseif fields.finished then
    call('HINCRBY', 'totals', fields.kind .. ' ' .. fields.status, 1)
  end
  redis.call('DEL', prefix .. 'job:' .. id, prefix .. 'events:' .. id)
  for name, value in pairs(fields) do set(id, name, value) end
  call('HDEL', 'job:' .. id, 'status', 'place')
  vacate(id)
  if tonumber(fields.order) > tonumber(call('GET', 'order') or 0) then call('SET', 'order', fields.order) end
  index('ZADD', id, '*')
  move(id, fields.finished and fields.status or 'queued')
end

local function resume(id)
  local children, closed = call('LRANGE', 'children:' .. id, 0, -1), 0
  for _, child in ipairs(children) do
    if FINAL[get(child, 'status')] then
      closed = closed + 1
    elseif get(child, 'attempt') == '0' then
      call('RPUSH', 'held:' .. id, child)
    end
  end
  set(id, 'closed', closed)
  if closed == #children then enqueue(id) end
  for _ = 1, SWEEP_WINDOW do release_child(id) end
end

function operations.restore()
  local fields = args.fields
  local id, status = fields.id, get(fields.id, 'status')
  if call('ZSCORE', 'deleted', id) then return false end
  -- A job ends once. So if Redis has another ending, it lost the first one and ran the job again.
  if status and (not fields.finished or get(id, 'finished') == fields.finished) then return false end
  if status and not FINAL[status] then close(id, fields.status) end
  replace(id, fields)
  charge_job(id, 0) -- Its files are counted afterwards.
  if not status then
    for _, child in ipairs(args.children) do
      if get(child, 'parent') == id then call('RPUSH', 'children:' .. id, child) end
    end
  end
  if not fields.finished then
    count_unfinished('SADD', id)
    -- A child that has started before releases no other when it starts again, so it cannot wait its turn.
    if not fields.parent then resume(id) elseif fields.attempt ~= '0' then enqueue(id) end
  end
  return true
end
