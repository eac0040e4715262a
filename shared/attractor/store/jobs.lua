-- Every change to a job. A final status never changes, and only the newest attempt can write.
--
--   job:ID             the record             events:ID     its last changes
--   index:KIND:STATUS  ids by age, * for any  unfinished    ids that count against the queue's bound
--   leases             running ids by the time at which each runs out
--   overdue            ids that have run for longer than their timeout
--   children:ID        a sweep's children     held:ID       those that are not yet released
--   unsaved            ended ids whose records have no copy in the blob store yet (ledger.py)
--   deleted            deleted ids and files, by time     unburied  those with no tombstone there yet
--
-- Each index, and `unfinished`, has a twin that ends in @ACCOUNT for a user's own jobs.

local KEPT_EVENTS = 100
local IDEMPOTENCY_MS = 24 * 3600 * 1000
-- A sweep keeps only this many children queued, so another job never waits behind more.
local SWEEP_WINDOW = 2
local MOST_LOSSES = 3

local function announce(id)
  local job = call('HMGET', 'job:' .. id, 'status', 'attempt', 'fraction', 'message')
  call('RPUSH', 'events:' .. id, cjson.encode({
    id = call('HINCRBY', 'job:' .. id, 'event', 1), status = job[1], done = FINAL[job[1]] or false,
    attempt = tonumber(job[2]), progress = { fraction = tonumber(job[3]), message = job[4] },
  }))
  call('LTRIM', 'events:' .. id, -KEPT_EVENTS, -1)
  call('PUBLISH', 'changes', id .. (FINAL[job[1]] and ' done' or ''))
end

local function index(command, id, status)
  local job = call('HMGET', 'job:' .. id, 'kind', 'parent', 'order', 'account')
  local scopes = { job[2] or nil }
  for _, ending in ipairs(job[2] and {} or audiences(job[4] or ADMIN, id)) do
    table.insert(scopes, '*' .. ending)
    table.insert(scopes, job[1] .. ending)
  end
  for _, scope in ipairs(scopes) do
    local key = 'index:' .. scope .. ':' .. status
    if command == 'ZADD' then call('ZADD', key, job[3], id) else call('ZREM', key, id) end
  end
end

local function move(id, status)
  local old = get(id, 'status')
  if old then index('ZREM', id, old) end
  index('ZADD', id, status)
  set(id, 'status', status)
  announce(id)
end

local function release_child(sweep)
  repeat
    local child = call('LPOP', 'held:' .. sweep)
    if child and get(child, 'status') == 'queued' then return enqueue(child) end
  until not child
end

local function count_unfinished(command, id)
  call(command, 'unfinished', id)
  call(command, 'unfinished@' .. account_of(id), id)
end

local function record_deletion(name, account)
  charge(account, name, 0)
  call('ZADD', 'deleted', now, name)
  call('SADD', 'unburied', name)
end

local function spend(id, since)
  local spent = call('HINCRBY', 'job:' .. id, 'spent', math.max(0, now - since))
  set(id, 'counted', now)
  if spent > tonumber(get(id, 'timeout')) then call('SADD', 'overdue', id) end
end

-- Running time is the time between signs of life. A gap longer than a lease was an outage or a sleep.
-- A sweep runs while any of its children does.
local function count_time(id)
  local job = call('HMGET', 'job:' .. id, 'counted', 'parent', 'lane')
  local since = tonumber(job[1] or now)
  if args.waiting or now - since > args.lease then since = now end
  spend(id, since)
  local account, ms = account_of(id), math.max(0, now - since)
  charge_time(account, ms)
  set_use(job[3], account, recent_use(job[3], account) + ms)
  if job[2] then spend(job[2], math.max(since, tonumber(get(job[2], 'counted') or 0))) end
end

local function vacate(id)
  call('ZREM', 'leases', id)
  call('HDEL', 'job:' .. id, 'claim', 'node', 'seat', 'host', 'memory', 'since', 'asked', 'paused', 'vacant')
end

local function requeue(id, message)
  vacate(id)
  set(id, 'message', message)
  move(id, 'queued')
  enqueue(id)
end

local function close(id, status, problem)
  local was_sent = dequeue(id)
  vacate(id)
  call('SREM', 'overdue', id)
  call('SADD', 'unsaved', id)
  count_unfinished('SREM', id)
  charge_job(id, get(id, 'bundle') and args.bundle_bytes or 0)
  call('HINCRBY', 'totals', get(id, 'kind') .. ' ' .. status, 1)
  set(id, 'finished', now)
  if problem then set(id, 'error', problem) end
  if status == 'succeeded' then set(id, 'fraction', 1, 'message', '') end
  move(id, status)

  call('DEL', 'held:' .. id)
  for _, child in ipairs(call('LRANGE', 'children:' .. id, 0, -1)) do
    if not FINAL[get(child, 'status')] then close(child, 'canceled') end
  end

  local sweep = get(id, 'parent')
  if not sweep or FINAL[get(sweep, 'status')] then return end
  if was_sent and get(id, 'attempt') == '0' then release_child(sweep) end
  local closed, total = call('HINCRBY', 'job:' .. sweep, 'closed', 1), call('LLEN', 'children:' .. sweep)
  local message = closed .. ' of ' .. total .. ' jobs done'
  set(sweep, 'fraction', closed / total, 'message', message)
  if closed == total then requeue(sweep, message) else announce(sweep) end
end

local function owns(id, attempt)
  local job = call('HMGET', 'job:' .. id, 'status', 'attempt')
  return job[1] == 'running' and tonumber(job[2]) == attempt
end

local function create(job, parent)
  set(job.id, 'format', args.format, 'id', job.id, 'kind', job.kind, 'spec', job.spec, 'lane', job.lane,
    'pinned', args.pinned, 'timeout', job.timeout, 'order', call('INCR', 'order'), 'created', now,
    'attempt', 0, 'losses', 0, 'fraction', 0, 'message', '', 'owner', args.owner, 'account', args.account,
    'estimate', job.estimate, 'footprint', job.footprint)
  if job.keeps_upload then set(job.id, 'kept_bytes', job.upload_bytes) end
  charge_job(job.id, job.keeps_upload and 0 or job.upload_bytes)
  if job.movable then set(job.id, 'movable', 1) end
  if parent then set(job.id, 'parent', parent) end
  count_unfinished('SADD', job.id)
  index('ZADD', job.id, '*')
  move(job.id, 'queued')
end

function operations.submit()
  local id = args.job.id
  if get(id, 'id') then return { id = id } end -- The caller lost our first reply.
  if args.key then
    local earlier = call('HMGET', 'key:' .. args.key, 'id', 'fingerprint')
    if earlier[1] and get(earlier[1], 'id') then
      return earlier[2] == args.fingerprint and { id = earlier[1] } or { refused = 'key' }
    end
  end
  if not catalogue.holds_all(args.pinned) then return { refused = 'inputs' } end
  local own = call('SCARD', 'unfinished@' .. args.account)
  if args.most_own and own + 1 + #args.children > args.most_own then return { refused = 'quota', own = own } end
  if call('SCARD', 'unfinished') + 1 + #args.children > args.most then return { refused = 'full' } end
  if args.key then
    call('HSET', 'key:' .. args.key, 'id', id, 'fingerprint', args.fingerprint)
    call('PEXPIRE', 'key:' .. args.key, IDEMPOTENCY_MS)
  end
  create(args.job)
  for _, child in ipairs(args.children) do
    create(child, id)
    call('RPUSH', 'children:' .. id, child.id)
    call('RPUSH', 'held:' .. id, child.id)
  end
  if #args.children == 0 then enqueue(id) end
  for _ = 1, SWEEP_WINDOW do release_child(id) end
  return { id = id }
end

local function start(id)
  note_passing(id)
  dequeue(id)
  call('ZADD', 'leases', now + args.lease, id)
  call('HSETNX', 'job:' .. id, 'threads', args.threads)
  set(id, 'claim', args.claim, 'node', args.node, 'seat', args.seat, 'host', args.host, 'memory', args.memory,
    'counted', now, 'since', now)
  local is_first = call('HINCRBY', 'job:' .. id, 'attempt', 1) == 1
  call('HSETNX', 'job:' .. id, 'started', now)
  move(id, 'running')
  local sweep = get(id, 'parent')
  if sweep and is_first then
    release_child(sweep)
    call('HSETNX', 'job:' .. sweep, 'started', now)
    if get(sweep, 'status') == 'queued' then move(sweep, 'running') end
  end
end

-- Of the job that is due, unless `id` names one.
function operations.claim()
  local id, is_crowded = running_with('claim', args.claim)[1], false -- The caller may have lost our first reply.
  if not id then
    if call('EXISTS', 'leaving:' .. args.node) == 1 then return {} end
    id = args.id
    if not id then id, is_crowded = next_for(args.seat, args.lane) end
    if not (id and call('ZSCORE', 'sent:' .. args.lane, id)) then return { crowded = is_crowded } end
    start(id)
  end
  local job = call('HMGET', 'job:' .. id, 'attempt', 'spec', 'pinned', 'threads', 'kind', 'created', 'owner', 'fraction')
  return {
    attempt = tonumber(job[1]), spec = job[2], pinned = job[3], threads = tonumber(job[4]), kind = job[5],
    age = now - job[6], owner = job[7] or ADMIN, account = account_of(id), id = id, fraction = tonumber(job[8]),
  }
end

function operations.beat()
  if not owns(args.id, args.attempt) then return false end
  call('ZADD', 'leases', now + args.lease, args.id)
  count_time(args.id)
  if args.fraction then
    set(args.id, 'fraction', args.fraction, 'message', args.message)
    announce(args.id)
  end
  return advise(args.id)
end

-- It counts no loss. The job keeps its number of threads, and so its result.
function operations.give_way()
  local id = args.id
  if not owns(id, args.attempt) then return false end
  count_time(id)
  local was_quick = get(id, 'lane') == 'quick'
  if was_quick then set(id, 'lane', 'cpu') end
  requeue(id, was_quick and 'It takes longer than expected, and goes on in the cpu lane.'
    or 'It gave its slot to another job, and will go on from its checkpoint.')
  return true
end

function operations.checkpoint()
  if not owns(args.id, args.attempt) then return false end
  set(args.id, 'checkpoint:' .. args.name, args.key)
  return true
end

function operations.finish()
  local id = args.id
  if not owns(id, args.attempt) then return tonumber(get(id, 'finisher')) == args.attempt end
  set(id, 'finisher', args.attempt)
  if args.result then set(id, 'result', args.result) end
  if args.bundle then set(id, 'bundle', args.bundle) end
  for _, entry in ipairs(args.entries) do catalogue.enter(entry) end
  count_time(id)
  close(id, args.result and 'succeeded' or 'failed', args.error)
  return true
end

-- A checkpoint from one type of device cannot go on to the same result on another.
local function leave_gpu(id)
  for _, field in ipairs(call('HKEYS', 'job:' .. id)) do
    if field == 'threads' or field:find('^checkpoint:') then call('HDEL', 'job:' .. id, field) end
  end
  dequeue(id)
  set(id, 'lane', 'cpu')
end

function operations.move_to_cpu()
  local id = args.id
  if not (owns(id, args.attempt) and get(id, 'movable') and get(id, 'lane') == 'gpu') then return false end
  leave_gpu(id)
  set(id, 'fraction', 0)
  requeue(id, 'The GPU ran out of memory; starting again on a CPU.')
  return true
end

function operations.cancel()
  local status = get(args.id, 'status')
  if status and not FINAL[status] then close(args.id, 'canceled') end
  return true
end

function operations.stop()
  if get(args.id, 'status') == 'running' then close(args.id, 'failed', args.error) end
  return true
end

function operations.hand_back()
  call('SET', 'leaving:' .. args.node, 1, 'EX', 3600)
  for _, id in ipairs(call('ZRANGE', 'leases', 0, -1)) do
    if get(id, 'node') == args.node then requeue(id, 'Its worker shut down; waiting for another.') end
  end
  return true
end

function operations.delete()
  local id = args.id
  if not get(id, 'id') then return { refused = 'missing' } end
  if get(id, 'parent') then return { refused = 'child' } end
  if not FINAL[get(id, 'status')] then return { refused = 'unfinished' } end
  local ids, bundles, saved = call('LRANGE', 'children:' .. id, 0, -1), {}, {}
  table.insert(ids, id)
  for _, each in ipairs(ids) do
    access.unshare(each)
    index('ZREM', each, '*')
    index('ZREM', each, get(each, 'status'))
    bundles[#bundles + 1] = get(each, 'bundle') or nil
    if call('SREM', 'unsaved', each) == 0 then table.insert(saved, each) end
    record_deletion(each, account_of(each))
    redis.call('DEL', prefix .. 'job:' .. each, prefix .. 'events:' .. each, prefix .. 'children:' .. each)
  end
  return { bundles = bundles, saved = saved }
end

function operations.reap()
  for _, id in ipairs(call('SMEMBERS', 'overdue')) do
    if not FINAL[get(id, 'status')] then close(id, 'failed', args.timed_out) end
  end
  for _, id in ipairs(args.leases and call('ZRANGEBYSCORE', 'leases', '-inf', now) or {}) do
    call('INCR', 'losses')
    if call('HINCRBY', 'job:' .. id, 'losses', 1) >= MOST_LOSSES then
      close(id, 'failed', args.lost)
    else
      requeue(id, 'Its worker was lost; starting again.')
    end
  end
  for _, id in ipairs(args.no_gpu and call('ZRANGE', 'sent:gpu', 0, -1) or {}) do
    if get(id, 'movable') then
      leave_gpu(id)
      enqueue(id)
    end
  end
  for lane, queue in pairs(args.queues) do wake_workers(lane, queue) end
  return true
end
