-- Applies one Txn. KEYS[1] is the sorted set that orders all keys, KEYS[2] the hash of counters.
-- ARGV holds the prefix of value keys and the Txn's ID, then four lists, each behind its length.
local prefix, id, at = ARGV[1], ARGV[2], 3

local function each(width, visit)
  local count = tonumber(ARGV[at])
  at = at + 1
  for _ = 1, count do
    visit(unpack(ARGV, at, at + width - 1))
    at = at + width
  end
end

local applied, refusal = false, nil
each(2, function(key, want)
  local got = redis.call('GETRANGE', prefix .. key, 0, #id - 1)
  if got == id then applied = true elseif got ~= want then refusal = 'conflict' end
end)
if applied then return 'ok' end

local deltas = at
each(3, function(name, by, limit)
  by, limit = tonumber(by), tonumber(limit)
  if not refusal and by > 0 and limit > 0 and (tonumber(redis.call('HGET', KEYS[2], name)) or 0) + by > limit then
    refusal = 'limit ' .. name
  end
end)
if refusal then return refusal end

at = deltas
each(3, function(name, by) redis.call('HINCRBY', KEYS[2], name, by) end)
each(2, function(key, value)
  redis.call('SET', prefix .. key, value)
  redis.call('ZADD', KEYS[1], 0, key)
end)
each(1, function(key)
  redis.call('DEL', prefix .. key)
  redis.call('ZREM', KEYS[1], key)
end)
return 'ok'
