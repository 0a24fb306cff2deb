#!/bin/bash
# Starts and stops Paddock for automation that was written for ZooKeeper's script of this name. The
# lines on standard output are that script's, since automation matches them.

if [[ $1 == --config && $# -gt 1 ]]; then
    ZOOCFGDIR=$2
    shift 2
fi

# The script is PREFIX/share/paddock/bin/zkServer.sh, perhaps reached by a link in the bin folder of
# a ZooKeeper, whose conf and logs folders then stay in use.
paddock_prefix=$(realpath -m -- "$(realpath -- "$0")/../../../..")
ZOOBINDIR=$(cd -- "$(dirname -- "$0")" >/dev/null && pwd)
ZOOKEEPER_PREFIX=$(dirname -- "$ZOOBINDIR")
if [[ -d $ZOOKEEPER_PREFIX/conf ]]; then
    : "${ZOOCFGDIR:=$ZOOKEEPER_PREFIX/conf}" "${ZOO_LOG_DIR:=$ZOOKEEPER_PREFIX/logs}"
elif [[ $paddock_prefix == /usr ]]; then
    : "${ZOOCFGDIR:=${ZOO_CONF_DIR:-/etc/paddock}}"
else
    : "${ZOOCFGDIR:=${ZOO_CONF_DIR:-$paddock_prefix/etc/paddock}}"
fi

# These come before the rest, so that they cannot replace its names.
for paddock_script in zookeeper-env.sh java.env; do
    # shellcheck source=/dev/null
    [[ ! -f $ZOOCFGDIR/$paddock_script ]] || source "$ZOOCFGDIR/$paddock_script"
done
set +eu

paddockd=$paddock_prefix/bin/paddockd
stop_timeout_s=120
passed_on=(SERVER_JVMFLAGS JVMFLAGS ZOO_DATADIR_AUTOCREATE_DISABLE ZOOPIDFILE PADDOCK_ENV_SCRIPTS_RUN)
export "${passed_on[@]}"

fail() {
    echo "$1"
    exit 1
}

find_config() {
    config=${1:-${ZOOCFG:-zoo.cfg}}
    [[ $1 == */* || $config == /* ]] || config=$ZOOCFGDIR/$config
    echo "Using config: $config" >&2
    # Otherwise paddockd refuses flags that those files have in a branch that was not taken.
    [[ ! $(dirname -- "$config") -ef $ZOOCFGDIR ]] || export PADDOCK_ENV_SCRIPTS_RUN=1
}

find_files() {
    data_dir=$("$paddockd" --data-dir "$config") || exit 1
    pid_file=${ZOOPIDFILE:-$data_dir/zookeeper_server.pid}
    log_file=${ZOO_LOG_DIR:-$data_dir}/zookeeper-${USER:-$(id -un)}-server-$HOSTNAME.out
}

recorded_pid() {
    [[ ! -f $pid_file ]] || tr -dc 0-9 2>/dev/null <"$pid_file"
}

# path_in PID PATH: the file that the process means by that path.
path_in() {
    if [[ $2 == /* ]]; then echo "/proc/$1/root$2"; else echo "/proc/$1/cwd/$2"; fi
}

# is_our_server PID: whether it is a Paddock or a ZooKeeper on this zoo.cfg or its dataDir. After a
# crash, the number in the pid file may belong to anything, another member included.
is_our_server() {
    local words theirs
    [[ -n $1 ]] && mapfile -d '' words 2>/dev/null <"/proc/$1/cmdline" || return
    [[ ${#words[@]} == 2 && ${words[0]##*/} == paddockd ||
        " ${words[*]}" == *" org.apache.zookeeper.server."*"Main "* ]] || return
    # Another user's process hides its folders.
    [[ -e /proc/$1/root ]] || {
        [[ ${words[-1]} -ef $config ]]
        return
    }
    theirs=$(path_in "$1" "${words[-1]}")
    [[ $theirs -ef $config ]] && return
    theirs=$("$paddockd" --data-dir "$theirs" 2>/dev/null) &&
        [[ $(path_in "$1" "$theirs") -ef $data_dir ]]
}

# Prints its process id. A Paddock that is still loading has no pid file yet.
find_server() {
    local pid
    for pid in "$(recorded_pid)" $(grep -lsx paddockd /proc/[0-9]*/comm | cut -d/ -f3); do
        if is_our_server "$pid"; then
            echo "$pid"
            return
        fi
    done
    return 1
}

# A process that has ended stays in /proc until its parent, which may never do so, collects it.
is_alive() {
    grep -qs '^State:[[:space:]]*[^XZ[:space:]]' "/proc/$1/status"
}

# $ZOOPIDFILE may name /dev/null or the like.
remove_pid_file() {
    [[ ! -f $pid_file ]] || rm -f -- "$pid_file"
}

make_pid_folder() {
    [[ -z $ZOOPIDFILE ]] || mkdir -p -- "$(dirname -- "$ZOOPIDFILE")"
}

start() {
    local pid logged_bytes
    echo -n "Starting zookeeper ... "
    pid=$(find_server) && fail "already running as process $pid."
    if [[ -n $ZOO_DATADIR_AUTOCREATE_DISABLE && ! -d $data_dir/version-2 ]]; then
        fail "FAILED TO START: $data_dir/version-2 is missing"
    fi
    make_pid_folder || fail "FAILED TO WRITE PID"
    # The new server may get the number that a stale file holds.
    remove_pid_file 2>/dev/null
    { mkdir -p -- "$(dirname -- "$log_file")" && : >>"$log_file"; } || fail "FAILED TO START"
    logged_bytes=$(stat -Lc %s -- "$log_file")

    # The server writes the file once its data is loaded and its ports are open.
    ZOOPIDFILE=$pid_file setsid "$paddockd" "$config" </dev/null >>"$log_file" 2>&1 &
    pid=$!
    until [[ $(recorded_pid) == "$pid" ]]; do
        if ! is_alive "$pid"; then
            echo "FAILED TO START"
            tail -c "+$((logged_bytes + 1))" -- "$log_file" | tail -n 5 >&2
            exit 1
        fi
        sleep 0.05
    done
    echo STARTED
}

start_foreground() {
    make_pid_folder || exit 1
    [[ -n $ZOO_NOEXEC ]] || exec "$paddockd" "$config"
    "$paddockd" "$config"
}

stop() {
    local pid deadline=$((SECONDS + stop_timeout_s))
    echo -n "Stopping zookeeper ... "
    if pid=$(find_server); then
        kill "$pid" || ! is_alive "$pid" || fail "FAILED TO STOP process $pid"
        while is_alive "$pid"; do
            ((SECONDS < deadline)) || fail "FAILED TO STOP process $pid in $stop_timeout_s s"
            sleep 0.05
        done
        [[ $(recorded_pid) != "$pid" ]] || remove_pid_file 2>/dev/null
        echo STOPPED
    elif [[ -f $pid_file ]]; then
        echo "no zookeeper to stop (removing the stale file $pid_file)"
        remove_pid_file
    else
        echo "no zookeeper to stop (could not find file $pid_file)"
    fi
}

restart() {
    if find_server >/dev/null && ! "$paddockd" --check "$config" >/dev/null; then
        fail "NOT RESTARTED: paddockd --check fails, so the server is left running"
    fi
    stop
    start
}

print_command() {
    local name
    for name in "${passed_on[@]}"; do
        [[ -z ${!name} ]] || printf '%s=%q ' "$name" "${!name}"
    done
    printf '%q %q\n' "$paddockd" "$config"
}

case $1 in
start | stop | restart)
    find_config "$2"
    find_files
    "$1"
    ;;
start-foreground)
    find_config "$2"
    start_foreground
    ;;
status)
    find_config "$2"
    "$paddockd" --status "$config" || exit 1
    ;;
print-cmd)
    find_config "$2"
    print_command
    ;;
version)
    version=$("$paddockd" --version) && echo "Paddock, version ${version#* }"
    ;;
*)
    echo "Usage: $0 [--config FOLDER]" \
        "{start|start-foreground|stop|restart|status|version|print-cmd} [FILE]" >&2
    exit 2
    ;;
esac
