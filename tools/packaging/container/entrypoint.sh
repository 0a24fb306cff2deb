#!/bin/bash
# Makes zoo.cfg and myid from the ZOO_* variables of ZooKeeper's official image, unless those files
# exist, and then runs its arguments.
set -euo pipefail -o noglob

export ZOO_CONF_DIR=${ZOO_CONF_DIR:-/conf} ZOO_DATA_DIR=${ZOO_DATA_DIR:-/data}
export ZOO_DATA_LOG_DIR=${ZOO_DATA_LOG_DIR:-/datalog} ZOO_LOG_DIR=${ZOO_LOG_DIR:-/logs}
# The official image's user and group, so that either image can use the other's volumes.
owner=1000
read_only=$ZOO_CONF_DIR/read-only

refuse() {
    echo "entrypoint: $1" >&2
    exit 2
}

# setting KEY VALUE: nothing for an empty value.
setting() {
    [[ -z $2 ]] || printf '%s=%s\n' "$1" "${2//\\/\\\\}"
}

print_config() {
    setting dataDir "$ZOO_DATA_DIR"
    setting dataLogDir "$ZOO_DATA_LOG_DIR"
    setting tickTime "${ZOO_TICK_TIME:-2000}"
    setting initLimit "${ZOO_INIT_LIMIT:-5}"
    setting syncLimit "${ZOO_SYNC_LIMIT:-2}"
    setting maxClientCnxns "${ZOO_MAX_CLIENT_CNXNS:-60}"
    setting standaloneEnabled "${ZOO_STANDALONE_ENABLED:-true}"
    setting admin.enableServer "${ZOO_ADMINSERVER_ENABLED:-true}"
    setting autopurge.snapRetainCount "${ZOO_AUTOPURGE_SNAPRETAINCOUNT:-3}"
    # Not the official image's 0, which never purges: unset, the folders stay within a budget.
    setting autopurge.purgeInterval "${ZOO_AUTOPURGE_PURGEINTERVAL-}"
    setting 4lw.commands.whitelist "${ZOO_4LW_COMMANDS_WHITELIST-}"
    # shellcheck disable=SC2086  # each word is a line
    printf '%s\n' ${ZOO_SERVERS:-server.1=localhost:2888:3888;2181} ${ZOO_CFG_EXTRA-}
}

# create FILE TEXT: whole or not at all, since it is never written again.
create() {
    local folder
    folder=$(dirname -- "$1")
    if ! mkdir -p -- "$folder" || [[ ! -w $folder ]]; then
        refuse "user $EUID cannot write $1. Give the folder to that user, or mount the file"
    fi
    printf '%s\n' "$2" >"$1.new"
    sync -- "$1.new"
    mv -- "$1.new" "$1"
}

create_myid() {
    local file=$ZOO_DATA_DIR/myid id=${ZOO_MY_ID:-1} stored
    if [[ -e $file ]]; then
        stored=$(tr -dc 0-9 <"$file")
        if [[ -n ${ZOO_MY_ID-} && $stored != "${id//[[:space:]]/}" ]]; then
            echo "entrypoint: $file holds $stored, which counts in place of ZOO_MY_ID=$id" >&2
        fi
    elif [[ $id =~ ^[[:space:]]*([0-9]+)[[:space:]]*$ ]]; then
        create "$file" "${BASH_REMATCH[1]}"
    else
        refuse "ZOO_MY_ID is \"$id\"; it must be the N of this member's server.N"
    fi
}

# A reconfig must outlast the container, and the configuration folder seldom does. A server that
# cannot replace its zoo.cfg keeps the membership with its data instead.
create_config() {
    local text
    text=$(print_config)
    if ! grep -qix reconfigEnabled=true <<<"$text"; then
        create "$ZOO_CONF_DIR/zoo.cfg" "$text"
        return
    fi
    [[ -e $read_only/zoo.cfg ]] || create "$read_only/zoo.cfg" "$text"
    chmod a-w -- "$read_only"
    ln -sf -- "${read_only##*/}/zoo.cfg" "$ZOO_CONF_DIR/zoo.cfg"
}

(($# > 0)) || refuse "give a command, such as zkServer.sh start-foreground"

if [[ $EUID == 0 && ${1##*/} == @(zkServer.sh|paddockd) ]]; then
    mkdir -p -- "$ZOO_DATA_DIR" "$ZOO_DATA_LOG_DIR" "$ZOO_LOG_DIR"
    chown -R -- "$owner" "$ZOO_DATA_DIR" "$ZOO_DATA_LOG_DIR" "$ZOO_LOG_DIR" ||
        echo "entrypoint: going on with the owners as they are" >&2
    exec setpriv --reuid "$owner" --regid "$owner" --clear-groups --pdeathsig keep -- "$0" "$@"
fi

create_myid
[[ -e $ZOO_CONF_DIR/zoo.cfg ]] || create_config
[[ ! $ZOO_CONF_DIR/zoo.cfg -ef $read_only/zoo.cfg ]] || export ZOOCFG=$read_only/zoo.cfg
exec "$@"
