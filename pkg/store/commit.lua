-- Applies one Txn. KEYS[1] is the sorted set that orders all keys, KEYS[2] the hash of counters.
-- KEYS[3] and KEYS[4] exist only while a snapshot is taken: see redis_snapshot.go.
-- ARGV holds the Txn's ID, whether it is urgent, whether it is replicated, then lists, each behind its length.
local id, urgent, replicated, at = ARGV[1], ARGV[2] == '1', ARGV[3] == '1', 4

local function list()
  local first = at + 1
  at = first + tonumber(ARGV[at])
  return first, at - 1
end

-- Returns nil for a command that is withheld. Asking first, which Redis 7 allows, keeps the refusal out of the ACL's log.
local function try(...)
  if redis.acl_check_cmd then
    local known, allowed = pcall(redis.acl_check_cmd, ...)
    if not (known and allowed) then return nil end
  end
  local reply = redis.pcall(...)
  if type(reply) ~= 'table' then return reply end
end

-- Counts the replicas that are connected and past their first copy. An ACL often withholds INFO, which counts as dangerous.
-- In a script, WAIT does not block, and counts the replicas that have the script's writes, of which none has been sent yet.
local function countReplicas()
  local info = try('INFO', 'replication')
  if info then return select(2, string.gsub(info, 'state=online', '')) end
  return try('WAIT', '0', '0') or 0
end

-- WAIT covers only its own connection's writes and those before them. So a Txn that has nothing to write makes one that leaves nothing.
local function succeed(hasWritten)
  if not replicated then return 'ok' end
  if not hasWritten then
    redis.call('DEL', 'agentshim:nothing') -- for a Redis at its maxmemory, as below
    redis.call('SET', 'agentshim:nothing', '')
    redis.call('DEL', 'agentshim:nothing')
  end
  return 'replicas ' .. countReplicas()
end

local applied, refusal = false, nil
local first, last = list()
for i = first, last, 2 do
  local got = redis.call('GETRANGE', ARGV[i], 0, #id - 1)
  if got == id then applied = true elseif got ~= ARGV[i + 1] then refusal = 'conflict' end
end
if applied then return succeed(false) end
if refusal then return refusal end

first, last = list()
for i = first, last, 3 do
  local by, limit = tonumber(ARGV[i + 1]), tonumber(ARGV[i + 2])
  if by >= 0 and limit > 0 and (tonumber(redis.call('HGET', KEYS[2], ARGV[i])) or 0) + by > limit then
    return 'limit ' .. ARGV[i]
  end
end

-- A Redis at its maxmemory allows deletions, and lets a script that has begun to write finish.
if urgent then redis.call('DEL', 'agentshim:nothing') end

local snapshotTime = redis.call('PTTL', KEYS[3])

local function saveValue(key)
  if redis.call('HSETNX', KEYS[3], key, redis.call('GET', key) or '') == 1 then
    redis.call('ZADD', KEYS[4], 0, key)
    redis.call('PEXPIRE', KEYS[4], snapshotTime)
  end
end

local function saveCount(name)
  redis.call('HSETNX', KEYS[3], 'count:' .. name, redis.call('HGET', KEYS[2], name) or 0)
end

-- Saves what the command in ARGV[from..to] is about to change.
local function saveFor(from, to)
  if ARGV[from] == 'MSET' then
    for i = from + 1, to, 2 do saveValue(ARGV[i]) end
  elseif ARGV[from] == 'DEL' then
    for i = from + 1, to do saveValue(ARGV[i]) end
  elseif ARGV[from] == 'HDEL' then
    for i = from + 2, to do saveCount(ARGV[i]) end
  end
end

for i = first, last, 3 do
  if snapshotTime > 0 then saveCount(ARGV[i]) end
  redis.call('HINCRBY', KEYS[2], ARGV[i], ARGV[i + 1])
end

-- The rest are whole commands.
local hasCommands = at <= #ARGV
while at <= #ARGV do
  first, last = list()
  if snapshotTime > 0 then saveFor(first, last) end
  redis.call(unpack(ARGV, first, last))
end
return succeed(hasCommands)
