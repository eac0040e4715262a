-- Every change to the catalogue. A job and its inputs change in one step.
-- WHAT is `dataset` or `model`. An entry is an id under a name, and a name's entries are its versions.
--
--   WHAT:ID     the record under each name      WHAT-names  the id of each name's newest version
--   WHAT-order  "ID NAME" by age, with twins that end in @ACCOUNT and @shared
--
-- A user's name is stored behind its account and a control character, so equal names never meet.

local function account_in(name) return name:match('^(%x+)\31') or ADMIN end

-- As `entry` and `key` of the records in Python.
local function entry_of(what, id, name)
  return what == 'model' and id or id .. '.' .. redis.sha1hex(name):sub(1, account_in(name) == ADMIN and 8 or 20)
end

local function file_of(what, text)
  local record = cjson.decode(text)
  local is_own = what == 'dataset' and record.format > 1 and record.job ~= cjson.null
  return record.id .. (is_own and '.' .. record.job or '') .. '.safetensors'
end

local function created(what, id, name) return cjson.decode(call('HGET', what .. ':' .. id, name)).created end

-- Data sets of format 1 have one file under all their names.
local function release_file(what, id, name, file)
  for _, text in ipairs(call('HVALS', what .. ':' .. id)) do
    if file_of(what, text) == file then return end
  end
  record_deletion(file, account_in(name))
end

local function newest_version(what, name)
  local newest, account = nil, account_in(name)
  for _, member in ipairs(call('ZRANGE', what .. '-order' .. (account == ADMIN and '' or '@' .. account), 0, -1)) do
    local id, its_name = member:match('^(%S+) (.*)$')
    if its_name == name and (not newest or created(what, id, name) >= created(what, newest, name)) then newest = id end
  end
  return newest
end

local function unlist(what, id, name)
  local file = file_of(what, call('HGET', what .. ':' .. id, name))
  access.unshare(entry_of(what, id, name))
  call('HDEL', what .. ':' .. id, name)
  for _, ending in ipairs(audiences(account_in(name), '')) do
    call('ZREM', what .. '-order' .. ending, id .. ' ' .. name)
  end
  if call('HGET', what .. '-names', name) == id then
    local previous = name ~= id and newest_version(what, name)
    if previous then call('HSET', what .. '-names', name, previous) else call('HDEL', what .. '-names', name) end
  end
  release_file(what, id, name, file)
end

-- Equal data under the same name is the same version, which becomes the newest again.
function catalogue.enter(entry)
  local replaced = call('HGET', entry.what .. ':' .. entry.id, entry.name)
  call('HSET', entry.what .. ':' .. entry.id, entry.name, entry.record)
  call('HSET', entry.what .. '-names', entry.name, entry.id)
  local order, account = call('INCR', 'order'), account_in(entry.name)
  for _, ending in ipairs(audiences(account, entry_of(entry.what, entry.id, entry.name))) do
    call('ZADD', entry.what .. '-order' .. ending, order, entry.id .. ' ' .. entry.name)
  end
  if entry.bytes then charge(account, file_of(entry.what, entry.record), entry.bytes) end
  if replaced then release_file(entry.what, entry.id, entry.name, file_of(entry.what, replaced)) end
end

function catalogue.find(entry)
  local what, id = entry:find('^model') and 'model' or 'dataset', entry:match('^[^.]+')
  for _, name in ipairs(call('HKEYS', what .. ':' .. id)) do
    if entry_of(what, id, name) == entry then return what, id .. ' ' .. name end
  end
end

function catalogue.list_shared(entry, is_shared)
  local what, member = catalogue.find(entry)
  if what and is_shared then
    call('ZADD', what .. '-order@shared', call('ZSCORE', what .. '-order', member), member)
  elseif what then
    call('ZREM', what .. '-order@shared', member)
  end
end

function catalogue.holds_all(pinned)
  for _, entry in pairs(cjson.decode(pinned)) do
    if not catalogue.find(entry) then return false end
  end
  return true
end

function operations.remove()
  local what, id = args.what, args.id
  for _, job in ipairs(call('SMEMBERS', 'unfinished')) do
    local pinned = get(job, 'pinned')
    for _, name in ipairs(args.names) do
      -- A job of format 1 has pinned only the id.
      if pinned:find('"' .. entry_of(what, id, name) .. '"', 1, true) or pinned:find('"' .. id .. '"', 1, true) then
        return { used_by = job, account = account_of(job) }
      end
    end
  end
  for _, name in ipairs(args.names) do
    if call('HEXISTS', what .. ':' .. id, name) == 1 then unlist(what, id, name) end
  end
  return {}
end

-- An entry from a file or a backup takes its place among the versions of its name, by its age.
function operations.adopt()
  local what, id, name = args.what, args.id, args.name
  if call('ZSCORE', 'deleted', file_of(what, args.record)) then return false end
  local age, newest = cjson.decode(args.record).created, call('HGET', what .. '-names', name)
  if call('HEXISTS', what .. ':' .. id, name) == 1 and created(what, id, name) >= age then return false end
  catalogue.enter(args)
  if newest and created(what, newest, name) > age then call('HSET', what .. '-names', name, newest) end
  return true
end

-- The file was deleted, and Redis has lost that.
function operations.forget()
  local entries = call('HGETALL', args.what .. ':' .. args.id)
  for at = 1, #entries, 2 do
    if file_of(args.what, entries[at + 1]) == args.file then unlist(args.what, args.id, entries[at]) end
  end
  return true
end
