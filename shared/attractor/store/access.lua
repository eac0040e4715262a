-- Every change to accounts and to sharing. Each fact carries the time of its last change, and none is ever
-- deleted. So a copy from a file or a backup can be merged in, and never undoes a later removal.
--
--   access          "TIME JSON" under account:ID and share:SUBJECT    access-unsaved  set while its copy is due
--   account-names   the account of each name                          shared          the subjects now shared

local function fact(key)
  local changed, text = (call('HGET', 'access', key) or '0 '):match('^(%d+) (.*)$')
  return tonumber(changed), text
end

local function is_taken(handle, id)
  local holder = call('HGET', 'account-names', handle)
  if not holder or holder == id then return false end
  return cjson.decode((select(2, fact('account:' .. holder)))).removed == cjson.null
end

local function list_shared(subject, is_shared)
  local function relist(command)
    if get(subject, 'id') then
      index(command, subject, '*')
      index(command, subject, get(subject, 'status'))
    end
  end
  relist('ZREM')
  call(is_shared and 'SADD' or 'SREM', 'shared', subject)
  relist('ZADD')
  catalogue.list_shared(subject, is_shared)
end

local function put(key, text, changed)
  call('HSET', 'access', key, string.format('%d %s', changed or math.max(now, fact(key) + 1), text))
  call('SET', 'access-unsaved', 1)
  local what, subject = key:match('^(%a+):(.*)$')
  local value = cjson.decode(text)
  if what == 'share' then
    list_shared(subject, value)
  elseif not is_taken(value.handle, subject) then
    call(value.removed == cjson.null and 'HSET' or 'HSETNX', 'account-names', value.handle, subject)
  end
end

function access.unshare(subject)
  if call('SISMEMBER', 'shared', subject) == 1 then put('share:' .. subject, 'false') end
end

function operations.share()
  if not (get(args.subject, 'id') or catalogue.find(args.subject)) then return false end
  if args.shared then put('share:' .. args.subject, 'true') else access.unshare(args.subject) end
  return true
end

-- All of the accounts or none. Each has in `was` the text that the caller read.
function operations.put_accounts()
  for _, each in ipairs(args.accounts) do
    local _, text = fact('account:' .. each.id)
    if text ~= each.was and text ~= each.text then return { refused = 'changed' } end
    if each.claims and is_taken(each.claims, each.id) then return { refused = 'taken', name = each.claims } end
  end
  for _, each in ipairs(args.accounts) do put('account:' .. each.id, each.text) end
  return {}
end

function operations.merge_access()
  for key, stored in pairs(args.facts) do
    local changed, text = stored:match('^(%d+) (.*)$')
    if tonumber(changed) > fact(key) then put(key, text, tonumber(changed)) end
  end
  return true
end
