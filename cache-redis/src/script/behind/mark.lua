-- Makes a change that replicas are sent, and leaves nothing behind. WAIT covers only what came
-- before the latest change on its own connection.
-- KEYS: an unused key. DEL comes first so that a full server accepts the SET: see `script/mod.rs`.
redis.call('DEL', KEYS[1])
redis.call('SET', KEYS[1], '')
return redis.call('DEL', KEYS[1])
