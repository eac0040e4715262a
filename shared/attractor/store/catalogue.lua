-- Every change to the catalogue. It continues jobs.lua, so that a job and its inputs change in one step.
-- WHAT is `dataset` or `model`. An entry is an id under a name, and a name's entries are its versions.
--
--   WHAT:ID     the record under each name      WHAT-names  the id of each name's newest version
--   WHAT-order  "ID NAME" by age

-- As `entry` and `key` of the records in Python.
local function entry_of(what, id, name)
  return what == 'model' and id or id .. '.' .. redis.sha1hex(name):sub(1, 8)
end

local function file_of(what, text)
  local record = cjson.decode(text)
  local is_own = what == 'dataset' and record.format > 1 and record.job ~= cjson.null
  return record.id .. (is_own and '.' .. record.job or '') .. '.safetensors'
end

local function created(what, id, name) return cjson.decode(call('HGET', what .. ':' .. id, name)).created end

-- Data sets of format 1 have one file under all their names.
local function release_file(what, id, file)
  for _, text in ipairs(call('HVALS', what .. ':' .. id)) do
    if file_of(what, text) == file then return end
  end
  record_deletion(file)
end

local function newest_version(what, name)
  local newest
  for _, member in ipairs(call('ZRANGE', what .. '-order', 0, -1)) do
    local id, its_name = member:match('^(%S+) (.*)$')
    if its_name == name and (not newest or created(what, id, name) >= created(what, newest, name)) then newest = id end
  end
  return newest
end

local function unlist(what, id, name)
  local file = file_of(what, call('HGET', what .. ':' .. id, name))
  call('HDEL', what .. ':' .. id, name)
  call('ZREM', what .. '-order', id .. ' ' .. name)
  if call('HGET', what .. '-names', name) == id then
    local previous = name ~= id and newest_version(what, name)
    if previous then call('HSET', what .. '-names', name, previous) else call('HDEL', what .. '-names', name) end
  end
  release_file(what, id, file)
end

-- Equal data under the same name is the same version, which becomes the newest again.
function catalogue.enter(entry)
  local replaced = call('HGET', entry.what .. ':' .. entry.id, entry.name)
  call('HSET', entry.what .. ':' .. entry.id, entry.name, entry.record)
  call('HSET', entry.what .. '-names', entry.name, entry.id)
  call('ZADD', entry.what .. '-order', call('INCR', 'order'), entry.id .. ' ' .. entry.name)
  if replaced then release_file(entry.what, entry.id, file_of(entry.what, replaced)) end
end

function catalogue.holds_all(pinned)
  for given, entry in pairs(cjson.decode(pinned)) do
    local what, id, found = given:match('^%a+'), entry:match('^[^.]+'), false
    for _, name in ipairs(call('HKEYS', what .. ':' .. id)) do found = found or entry_of(what, id, name) == entry end
    if not found then return false end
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
        return { used_by = job }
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
