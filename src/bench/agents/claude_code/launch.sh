#!/bin/sh
# The SDK can't unset a variable or start a process in a session of its own, so it starts this instead.
# In the terminal's session, Ctrl+C would reach Claude Code first and end a turn as if it were done.
claude=$BENCH_CLAUDE python=$BENCH_PYTHON
unset $BENCH_UNSET BENCH_UNSET BENCH_CLAUDE BENCH_PYTHON
if command -v setsid >/dev/null; then
  exec setsid "$claude" "$@"
fi
exec "$python" -ISc 'import os, sys; os.setsid(); os.execv(sys.argv[1], sys.argv[1:])' "$claude" "$@"
