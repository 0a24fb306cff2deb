# shellcheck shell=bash
# What tools/run, tools/lint and tools/test share.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# configure FOLDER [CMAKE_OPTION...]. A folder keeps the generator that it was first given.
configure() {
    local folder=$root/$1 generator=()
    shift
    [[ -e $folder/CMakeCache.txt ]] || generator=(-G Ninja)
    cmake --log-level=WARNING -S "$root" -B "$folder" "${generator[@]}" "$@" >/dev/null
}

# build FOLDER [TARGET...]
build() {
    local folder=$root/$1
    shift
    cmake --build "$folder" --parallel "$(nproc)" ${1:+--target "$@"}
}
