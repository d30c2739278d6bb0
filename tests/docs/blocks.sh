#!/usr/bin/env bash
# Treats the manual's code blocks as blocks.txt says.
#   blocks.sh listed
#   blocks.sh commands "CONV_HAS_PNG=0|1 ..." [EMULATOR...] CONV
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
root=$here/../..
parts=${2-}
program=("${@:3}")

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

conv() {
    "${program[@]}" "$@"
}

# for_each TREATMENT calls check_TREATMENT with each such block's name and arguments.
for_each() {
    local line
    while read -ra line -u 3; do
        if [[ ${line[1]} == "$1" ]]; then
            echo "${line[*]:0:2}"
            "check_$1" "${line[0]}" "${line[@]:2}"
        fi
    done 3<"$work/listed"
}

check_c() {
    grep -qF "#include \"$1.inc\"" "$here"/*.c || fail "no test includes $1"
}

check_package() {
    local marker
    marker=$(awk -v name="$1" '$1 == name { print $3 }' "$work/found")
    grep -qE "(snippet|write_project) ${marker:-none}( |\$)" "$root"/tests/package/*.sh ||
        fail "tests/package does not use $1"
}

check_syntax() {
    bash -n "$work/$1" || fail "the shell cannot parse $1"
}

check_run() {
    local output file
    rm -rf "$work/run"
    cp -R "$work/samples" "$work/run"
    cd "$work/run"
    # shellcheck source=/dev/null
    (source "$work/$1") >"$work/output"
    output=$(<"$work/output")
    [[ $output =~ $2 ]] || fail "$1 printed '$output', which lacks '$2'"
    for file in "${@:3}"; do
        [[ -s $file ]] || fail "$1 did not write $file"
    done
    cd "$work"
}

check_usage() {
    local status=0
    # shellcheck source=/dev/null
    (source "$work/$1") || status=$?
    ((status == 1)) || fail "$1 exits with $status, and not with 1 for its missing input"
}

check_synopsis() {
    local name rest help
    while read -r _ name rest; do
        help=$(conv "$name" --help)
        [[ $help == "Usage: conv $name $rest"* ]] || fail "the help of $name does not begin '$rest'"
    done <"$work/$1"
}

check_kernels() {
    local columns
    for columns in 1-24 25-55 56-; do
        cut -c $columns "$work/$1" >kernel.txt
        conv filter samples/weld.png out.npy --kernel kernel.txt --border valid
        grep -qaF '(3, 3)' out.npy || fail "columns $columns of $1 are no 3x3 kernel"
    done
}

test_listed() {
    diff <(cut -d' ' -f1 listed | sort) <(cut -d' ' -f1 found | sort) ||
        fail "tests/docs/blocks.txt (<) and the manual's code blocks (>) differ"
    if grep -vE '^\S+ (c|package|run .+|usage|synopsis|kernels|syntax|text)$' listed; then
        fail "there is no such treatment"
    fi
    for_each c
    for_each package
    for_each syntax
}

test_commands() {
    if [[ $parts =~ CONV_HAS_(PNG|JPEG|TIFF|JSON|ONNX)=0 ]]; then
        echo "SKIPPED: the command is built without ${BASH_REMATCH[1]}"
        exit 77
    fi
    mkdir samples
    (cd samples && "$here/make-samples.sh" "${program[@]}")
    for_each run
    for_each usage
    for_each synopsis
    for_each kernels
}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
awk -v out=. -f "$here/extract.awk" "$root/README.md" "$root"/docs/*.md >found
grep '^[^#]' "$here/blocks.txt" | tr -s ' ' >listed
"test_$1"
