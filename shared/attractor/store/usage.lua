-- What each account stores, and how long its jobs have run. usage.py reads these.
--
--   stored:ACCOUNT  its jobs and files by their bytes       stored  each account's total
--   ran:ACCOUNT     milliseconds on each day, and in `all`

local DAY_MS = 24 * 3600 * 1000

-- `subject` is a job's id, or the name of a model's or a data set's file.
local function charge(account, subject, bytes)
  local key = 'stored:' .. account
  call('HINCRBY', 'stored', account, string.format('%d', bytes - (call('ZSCORE', key, subject) or 0)))
  if bytes > 0 then call('ZADD', key, bytes, subject) else call('ZREM', key, subject) end
end

-- A job's record counts beside its files, and so does an upload that it keeps.
local function charge_job(id, file_bytes)
  local record = call('HSTRLEN', 'job:' .. id, 'spec') + call('HSTRLEN', 'job:' .. id, 'result')
  charge(account_of(id), id, record + file_bytes + (get(id, 'kept_bytes') or 0))
end

local function charge_time(account, ms)
  call('HINCRBY', 'ran:' .. account, math.floor(now / DAY_MS), ms)
  call('HINCRBY', 'ran:' .. account, 'all', ms)
end

-- Running times from a backup. The larger count stands, so restoring twice counts nothing twice.
function operations.restore_times()
  for account, times in pairs(args.times) do
    for day, ms in pairs(times) do
      local key = 'ran:' .. account
      if tonumber(ms) > tonumber(call('HGET', key, day) or 0) then call('HSET', key, day, ms) end
    end
  end
  return true
end

-- Sizes as the blob store lists them, for what was rebuilt, restored, or stored in an earlier format.
function operations.recount()
  for _, file in ipairs(args.files) do
    if file.bundle then
      if get(file.subject, 'bundle') == file.bundle then charge_job(file.subject, file.bytes) end
    elseif not call('ZSCORE', 'deleted', file.subject) then
      charge(file.account, file.subject, file.bytes)
    end
  end
  return true
end
