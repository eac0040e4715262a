-- Whose turn it is. A worker that is free takes the job that is due at that moment, so a Celery message only
-- wakes a worker. The user with the least recent use of a lane goes first, with their shortest job.
--
--   sent:LANE             queued ids, by the time since which they wait    queuers:LANE  accounts that have some
--   by-size:LANE:ACCOUNT  those ids by their size, and then their place    by-age:LANE:ACCOUNT  by place alone
--   use:LANE              each account's decayed milliseconds              passed:LANE   how long its oldest is passed
--   seen:LANE             accounts by the time of their last job
--
-- A seat is one slot of a worker. It holds one job, and beside it those that are paused (`advise`).

local HALF_LIFE_MS = 600 * 1000
local PATIENCE = 3 -- The turns for which a user's shorter jobs may pass a longer one.
local MUCH_SHORTER = 10
local MOST_IN_SEAT = 8

local function recent_use(lane, account)
  local ms, at = (call('HGET', 'use:' .. lane, account) or '0 0'):match('^(%S+) (%S+)$')
  return tonumber(ms) * 0.5 ^ (math.max(0, now - at) / HALF_LIFE_MS)
end

local function set_use(lane, account, ms) call('HSET', 'use:' .. lane, account, string.format('%.3f %d', ms, now)) end

local function running_with(field, value)
  local ids = {}
  for _, id in ipairs(call('ZRANGE', 'leases', 0, -1)) do
    if get(id, field) == value then table.insert(ids, id) end
  end
  return ids
end

-- Estimates are often wrong, so a job is taken to need at least as long again as it has run.
local function size(id)
  local job = call('HMGET', 'job:' .. id, 'estimate', 'spent')
  return math.max(100, tonumber(job[1] or 0), tonumber(job[2] or 0))
end

-- A newcomer starts one turn ahead of the busy users. With all the credit of idle hours, it would shut them out.
local function join(lane, account)
  local busy, least = call('SMEMBERS', 'queuers:' .. lane), nil
  for _, id in ipairs(running_with('lane', lane)) do table.insert(busy, account_of(id)) end
  for _, other in ipairs(busy) do least = math.min(least or math.huge, recent_use(lane, other)) end
  if least and least - turn > recent_use(lane, account) then set_use(lane, account, least - turn) end
  call('SADD', 'queuers:' .. lane, account)
end

-- Sizes within a factor of four count as equal, and such jobs keep their order.
local function enqueue(id)
  local lane, account = get(id, 'lane'), account_of(id)
  if call('SISMEMBER', 'queuers:' .. lane, account) == 0 then join(lane, account) end
  local place = get(id, 'place') or call('INCR', 'places')
  set(id, 'place', place)
  local class = math.floor(math.log(size(id) / 100) / math.log(4))
  call('ZADD', 'by-size:' .. lane .. ':' .. account, class * 2 ^ 40 + place, id)
  call('ZADD', 'by-age:' .. lane .. ':' .. account, place, id)
  call('ZADD', 'sent:' .. lane, now, id)
  call('ZADD', 'seen:' .. lane, now, account)
  table.insert(to_send, { id, lane })
end

local function first(order, lane, account) return call('ZRANGE', order .. ':' .. lane .. ':' .. account, 0, 0)[1] end

-- Says whether the job was in the queue.
local function dequeue(id)
  local lane, account = get(id, 'lane'), account_of(id)
  if call('ZREM', 'sent:' .. lane, id) == 0 then return false end
  if first('by-age', lane, account) == id then call('HDEL', 'passed:' .. lane, account) end
  call('ZREM', 'by-size:' .. lane .. ':' .. account, id)
  call('ZREM', 'by-age:' .. lane .. ':' .. account, id)
  if not first('by-age', lane, account) then call('SREM', 'queuers:' .. lane, account) end
  return true
end

local function passed(lane, account)
  local times, since = (call('HGET', 'passed:' .. lane, account) or '0 ' .. now):match('^(%S+) (%S+)$')
  return tonumber(times), tonumber(since)
end

local function note_passing(id)
  local lane, account = get(id, 'lane'), account_of(id)
  local times, since = passed(lane, account)
  if first('by-age', lane, account) ~= id then
    call('HSET', 'passed:' .. lane, account, string.format('%d %d', times + 1, since))
  end
end

-- While others use the quick lane too, no user fills all of a worker's slots there: the estimates may be wrong.
local function is_restrained(lane, account, node)
  if lane ~= 'quick' then return false end
  local recent = call('ZREVRANGEBYSCORE', 'seen:quick', '+inf', now - 6 * turn, 'LIMIT', 0, 2)
  if #recent == 0 or (#recent == 1 and recent[1] == account) then return false end
  local held = 0
  for _, id in ipairs(running_with('node', node)) do
    if account_of(id) == account then held = held + 1 end
  end
  return held >= math.max(1, args.quick_slots - 1)
end

-- The user for whom this is least goes first. Those who have used nothing go in the order in which they came.
local function precedence(lane, account)
  local use = recent_use(lane, account)
  local oldest = use == 0 and first('by-age', lane, account)
  return oldest and -1 / get(oldest, 'place') or use
end

-- The job that is due, and the shortest of the same user's. They differ once the oldest has waited enough.
local function due(lane, node)
  local chosen, least
  for _, account in ipairs(call('SMEMBERS', 'queuers:' .. lane)) do
    local use = precedence(lane, account)
    if (not least or use < least) and not is_restrained(lane, account, node) then chosen, least = account, use end
  end
  if not chosen then return end
  local shortest, times, since = first('by-size', lane, chosen), passed(lane, chosen)
  local has_waited = times >= PATIENCE and now - since > PATIENCE * turn
  return has_waited and first('by-age', lane, chosen) or shortest, shortest
end

local function is_long_paused(id) return now - (get(id, 'paused') or now) > PATIENCE * turn end

local function outranks(one, other)
  local lane, account, others = get(one, 'lane'), account_of(one), account_of(other)
  if account ~= others then return recent_use(lane, account) < recent_use(lane, others) end
  if is_long_paused(other) then return false end
  return is_long_paused(one) or MUCH_SHORTER * size(one) < size(other)
end

-- The job that works in a seat, the paused one with the best claim to it, and all of them.
local function seated(seat)
  local ids, working, paused = running_with('seat', seat), nil, nil
  for _, id in ipairs(ids) do
    if not get(id, 'paused') then
      working = id
    elseif not paused or outranks(id, paused) then
      paused = id
    end
  end
  return working, paused, ids
end

local function pause(id)
  set(id, 'paused', now)
  call('HDEL', 'job:' .. id, 'asked', 'vacant')
end

local function unpause(id)
  set(id, 'since', now)
  call('HDEL', 'job:' .. id, 'paused', 'vacant')
end

local function was_asked(id, ms) return now - (get(id, 'asked') or now) > ms end

-- Footprints are right within a factor of two, so together they may fill half of the machine.
local function has_room(newcomer, ids)
  local needed = (get(newcomer, 'footprint') or 0) + args.idle_bytes
  for _, id in ipairs(running_with('host', get(ids[1], 'host'))) do
    needed = needed + (get(id, 'footprint') or 0) + args.idle_bytes
  end
  return get(newcomer, 'lane') ~= 'gpu' and #ids < MOST_IN_SEAT and 2 * needed <= tonumber(get(ids[1], 'memory'))
end

-- The job that a free process of this seat takes, if any, and whether the seat holds others.
local function next_for(seat, lane)
  local id, shortest = due(lane, args.node)
  local working, paused, ids = seated(seat)
  if #ids == 0 then return not args.spare and id, false end
  if not id or (working and not was_asked(working, 0.3 * turn)) then return false, true end
  for _, rival in pairs({ working, paused }) do
    if not outranks(shortest, rival) then return false, true end
  end
  if not has_room(shortest, ids) then return false, true end
  if working then pause(working) end
  return shortest, true
end

-- Whether a job of the quick lane has computed for too long. That is sooner if another waits.
local function overruns(id)
  if args.busy < turn / 20 or get(id, 'kind') == 'import' or get(id, 'kind') == 'sweep' then return false end
  local waiting = due('quick', get(id, 'node'))
  if waiting and now - call('ZSCORE', 'sent:quick', waiting) > 50 then
    if account_of(waiting) ~= account_of(id) and outranks(waiting, id) then return true end
    if get(waiting, 'kind') ~= get(id, 'kind') and args.busy >= turn / 5 then return true end
  end
  return args.busy >= turn / 2
end

local function advise_paused(id)
  local working, paused = seated(get(id, 'seat'))
  if working or paused ~= id then return 'pause' end
  local _, waiting = due(get(id, 'lane'), get(id, 'node'))
  call('HSETNX', 'job:' .. id, 'vacant', now)
  if waiting and outranks(waiting, id) and now - get(id, 'vacant') < turn / 10 then return 'pause' end
  unpause(id)
  return 'work'
end

-- What a running job is to do. After its turn, one that another outranks is asked to `yield` at a checkpoint.
-- If it does not, it starts a `spare` process for the other, and is told to `pause` once that has begun.
local function advise(id)
  local lane = get(id, 'lane')
  if get(id, 'paused') then return advise_paused(id) end
  if lane == 'quick' and overruns(id) then return 'move' end
  if now - (get(id, 'since') or now) < turn then return 'work' end
  local _, paused, ids = seated(get(id, 'seat'))
  local _, waiting = due(lane, get(id, 'node'))
  -- A free worker would have taken it by now.
  if waiting and (now - call('ZSCORE', 'sent:' .. lane, waiting) < turn / 10 or not outranks(waiting, id)) then
    waiting = nil
  end
  if paused and not outranks(paused, id) then paused = nil end
  if not (waiting or paused) then
    call('HDEL', 'job:' .. id, 'asked')
    return 'work'
  end
  if not get(id, 'asked') then -- One at a time, so that one waiting job does not empty every slot.
    if not call('SET', 'asked:' .. lane, id, 'NX', 'PX', math.ceil(turn / 5)) then return 'work' end
    set(id, 'asked', now)
  end
  if not was_asked(id, 0.4 * turn) then return 'yield' end
  if waiting and has_room(waiting, ids) and not (paused and not outranks(waiting, paused)) then return 'spare' end
  if not paused then return 'yield' end
  pause(id)
  unpause(paused)
  return 'pause'
end

-- How many of the user's own jobs are ahead of this one. A sweep stands where its first child does.
local function own_ahead(id, lane, account)
  local rank = call('ZRANK', 'by-size:' .. lane .. ':' .. account, id)
  local head = not rank and call('LINDEX', 'held:' .. (get(id, 'parent') or id), 0)
  if not head or not get(id, 'parent') then return rank or 0 end
  return call('ZCARD', 'by-size:' .. lane .. ':' .. account) + math.max(0, get(id, 'order') - get(head, 'order'))
end

-- For each queued job: the user's own jobs ahead of it, others' jobs ahead if users take turns, and busy slots.
function operations.standing()
  local lanes, answers = {}, {}
  for _, given in ipairs(args.ids) do
    local id = get(given, 'attempt') == '0' and not get(given, 'started') and call('LINDEX', 'children:' .. given, 0) or given
    local lane, account = get(id, 'lane') or 'quick', account_of(id)
    if not lanes[lane] then
      lanes[lane] = { busy = #running_with('lane', lane), queuers = {} }
      for _, other in ipairs(call('SMEMBERS', 'queuers:' .. lane)) do
        lanes[lane].queuers[other] = { call('ZCARD', 'by-age:' .. lane .. ':' .. other), precedence(lane, other) }
      end
    end
    local own, use, others = own_ahead(id, lane, account), precedence(lane, account), 0
    for other, queued in pairs(lanes[lane].queuers) do
      if other ~= account then others = others + math.min(queued[1], own + (queued[2] <= use and 1 or 0)) end
    end
    table.insert(answers, { own, others, lanes[lane].busy, lane })
  end
  return answers
end

-- A message can be lost, or reach a worker that may not take a job yet. A home of format 1 has only `sent`.
local function wake_workers(lane, queue)
  local listed = 0
  for _, account in ipairs(call('SMEMBERS', 'queuers:' .. lane)) do
    listed = listed + call('ZCARD', 'by-age:' .. lane .. ':' .. account)
  end
  if listed < call('ZCARD', 'sent:' .. lane) then
    for _, id in ipairs(call('ZRANGE', 'sent:' .. lane, 0, -1)) do enqueue(id) end
  elseif redis.call('LLEN', queue) == 0 then
    for _, id in ipairs(call('ZRANGEBYSCORE', 'sent:' .. lane, '-inf', now - 2000, 'LIMIT', 0, 4)) do
      table.insert(to_send, { id, lane })
    end
  end
end
