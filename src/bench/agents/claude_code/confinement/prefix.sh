#!/bin/sh
# Claude Code starts each shell command, hook and MCP server through this script, with the command line as $1.

if [ -z "$SANDBOX_RUNTIME" ] && [ -n "$CLAUDE_PROJECT_DIR" ]; then # a hook or a server
  if [ -e "$BENCH_FOLDER/private/confine.sh" ]; then
    if [ -n "$CLAUDE_PID" ] || [ -z "$CLAUDE_CODE_LAUNCHED_BY_SESSION_IDS" ]; then # anything but a server
      exec /bin/sh "$BENCH_FOLDER/private/confine.sh" "$1"
    fi
    # A server runs unconfined, so it mustn't start from files that the agent has changed.
    acted=$BENCH_FOLDER/private/first-action
    if [ -e "$acted" ] && [ -n "$(find "$BENCH_FOLDER/workspace" ! -type d -cnewer "$acted" | head -n 1)" ]; then
      : >"$BENCH_FOLDER/private/server-refused"
      exit 1
    fi
  fi
  HOME=${BENCH_UNCONFINED_HOME:-$HOME} XDG_CACHE_HOME=$BENCH_USERS_CACHE
  exec /bin/sh -c "$1"
fi
if [ -z "$SANDBOX_RUNTIME" ] || [ -z "$BENCH_TMP" ]; then
  exec "$SHELL" -c "$1"
fi

# The sandbox gives each command an empty /tmp. What one leaves there is kept in $BENCH_TMP, and linked for the next.
for kept in "$BENCH_TMP"/* "$BENCH_TMP"/.[!.]*; do
  [ -e "$kept" ] && [ ! -e "/tmp/${kept##*/}" ] && ln -s "$kept" /tmp/
done
mounted=: linked=:
for path in /tmp/* /tmp/.[!.]*; do
  if [ -L "$path" ]; then linked=$linked$path:; else mounted=$mounted$path:; fi
done

"$SHELL" -c "$1"
status=$?

for kept in "$BENCH_TMP"/* "$BENCH_TMP"/.[!.]*; do
  path=/tmp/${kept##*/}
  case $linked in *:"$path":*) [ "$path" -ef "$kept" ] || rm -rf "$kept" ;; esac
done
for path in /tmp/* /tmp/.[!.]*; do
  case $mounted in *:"$path":*) continue ;; esac
  [ -e "$path" ] && ! [ "$path" -ef "$BENCH_TMP/${path##*/}" ] && mv -f "$path" "$BENCH_TMP/" 2>/dev/null
done
exit $status
