-- The start of the one script that makes every change. Redis runs one call at a time on its own clock, so
-- its rules hold however many APIs, reapers and workers compete. jobs.py joins the parts, and adds the last line.

local operation, args = ARGV[1], cjson.decode(ARGV[2])
local prefix, turn = ARGV[3], tonumber(ARGV[4])
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local ADMIN = 'admin' -- What was stored with no account is the administrator's.
local FINAL = { succeeded = true, failed = true, canceled = true }

local to_send = {} -- The caller publishes a message for each of these.
local operations, catalogue, access = {}, {}, {}

local function call(command, key, ...) return redis.call(command, prefix .. key, ...) end
local function get(id, field) return call('HGET', 'job:' .. id, field) end
local function set(id, ...) call('HSET', 'job:' .. id, ...) end
local function account_of(id) return get(id, 'account') or ADMIN end

-- The endings of the indexes that list a job or an entry, as `Viewer.scopes` reads them.
local function audiences(account, subject)
  local endings = { '' }
  if account ~= ADMIN then table.insert(endings, '@' .. account) end
  if call('SISMEMBER', 'shared', subject) == 1 then table.insert(endings, '@shared') end
  return endings
end
