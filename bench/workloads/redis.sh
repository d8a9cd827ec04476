#!/usr/bin/env bash
# Becomes a Redis server on a socket in this folder, which a client fills, thins out and shuts down.
set -euo pipefail
rm -f redis.sock
(
  until [ -S redis.sock ]; do sleep 0.05; done
  redis-cli -s redis.sock <<'COMMANDS'
EVAL "for i = 1, 400000 do redis.call('SET', 'key' .. i, string.rep('v', 50 + i % 400)) end" 0
EVAL "for i = 1, 400000 do if i % 10 ~= 0 then redis.call('DEL', 'key' .. i) end end" 0
SHUTDOWN NOSAVE
COMMANDS
) &
exec redis-server --port 0 --unixsocket redis.sock --save ''
