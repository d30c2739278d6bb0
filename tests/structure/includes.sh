#!/usr/bin/env bash
# includes.sh SOURCE_DIR checks that each folder includes only what docs/architecture.md allows.
set -euo pipefail

core=(base backend runtime kernels cpu gpu plan match net api)
top_folders="$(IFS='|' && echo "${core[*]}")|core|backend_[a-z0-9]+|onnx|apps|support|tests|\.\."

# violations FOLDER ALLOWED prints the includes under FOLDER that name another top folder than those
# of the pattern ALLOWED.
violations() {
    [[ -d $1 ]] || echo "$1 is missing"
    grep -rEI "^#include \"($top_folders)/" "$1" | grep -Ev "#include \"($2)/" || true
}

all_violations() {
    local folder earlier=
    for folder in "${core[@]}"; do
        earlier+=${earlier:+|}$folder
        violations "core/$folder" "$earlier"
    done
    for folder in core/*/CMakeLists.txt; do
        [[ $folder =~ ^core/($earlier)/ ]] || echo "$folder has no place in the order"
    done
    # An instruction set takes the vector operations that it does not improve from a simpler one.
    local -A simpler=([backend_avx512]=backend_avx2 [backend_neon]=backend_scalar)
    for folder in backend_*; do
        violations "$folder" "base|backend|runtime|kernels|gpu|$folder|${simpler[$folder]-none}"
    done
    violations onnx base
    violations apps none
}

cd "$1"
found=$(all_violations)
if [[ -n $found ]]; then
    printf 'These break the order of includes:\n%s\n' "$found"
    exit 1
fi

# The check must see an include that goes the wrong way.
planted=$(mktemp -d)
trap 'rm -r "$planted"' EXIT
echo '#include "plan/problem.h"' >"$planted/wrong.c"
[[ -n $(violations "$planted" 'base|backend') ]]
