#!/usr/bin/env bash
# Checks that the tests in this folder leave out nothing that is public.
#   coverage.sh names
#   coverage.sh flags [EMULATOR...] CONV
set -euo pipefail
cd "$(dirname "$0")"
core=../../core

# expect_covered WHAT PUBLIC USED takes two lists of lines.
expect_covered() {
    local missing
    missing=$(comm -23 <(sort -u <<<"$2") <(sort -u <<<"$3"))
    if [[ ! $2 || $missing ]]; then
        printf 'FAILED: tests/compat lacks these %s:\n%s\n' "$1" "${missing:-(none were found)}" >&2
        exit 1
    fi
    echo "$(sort -u <<<"$2" | wc -l) $1"
}

# Prints C files as one line, without comments.
code() {
    cat "$@" | tr '\n' ' ' | sed -E 's,/\*([^*]|\*+[^*/])*\*+/,,g'
}

declared_fields() {
    local name body
    code "$core"/include/conv/*.h | grep -oE 'typedef struct \w+ \{[^}]*' |
        sed -E 's/\(\*(\w+)\)\([^;]*;/\1;/g; s/\[[^]]*\]//g' |
        while read -r _ _ name body; do
            grep -oE '\w+[,;]' <<<"$body" | sed "s/^/$name./; s/.\$//"
        done
}

checked_fields() {
    awk '$2 == "s" && $3 == "=" { name = $1 }
         $1 ~ /^FIELD\(/ { print name "." $NF }
         $1 ~ /^DEFAULT\(/ { split($0, parts, ", "); print name "." parts[2] }' layouts.c |
        tr -d ');'
}

check_names() {
    local headers used inline
    headers=$(code "$core"/include/conv/*.h)
    used=$(code ./*.c)
    inline=$(grep -oE 'inline \w+ \w+' <<<"$headers" | cut -d' ' -f3)
    expect_covered functions "$(cat "$core"/exports.txt ../../onnx/exports.txt - <<<"$inline")" \
        "$(grep -oE '\w+\(' <<<"$used" | tr -d '(')"
    expect_covered constants \
        "$(grep -oE '\bCONV_\w+' <<<"$headers" | grep -vE '_(H|API|LINKAGE|PRINTF_LIKE)$')" \
        "$(grep -oE '\bCONV_\w+' <<<"$used")"
    expect_covered fields "$(declared_fields)" "$(checked_fields)"
}

# Prints the flags that the help on standard input lists under a heading.
listed() {
    sed -n "/^$1:/,/^\$/p" | grep -oE '^ +--[a-z-]+' | tr -d ' '
}

# Prints the flags of command.sh's calls of a subcommand.
used() {
    sed -e :a -e '/\\$/ { N; s/\\\n//; ba }' command.sh | grep -oE "\\bconv $1 .*" |
        grep -oE -- '--[a-z-]+'
}

check_flags() {
    local name names help
    names=$("$@" --help | sed -nE 's/^  ([a-z]+)  +[A-Z].*/\1/p')
    expect_covered subcommands "$names" "$(grep -oE '\bconv \w+' command.sh | cut -d' ' -f2)"
    for name in $names; do
        help=$("$@" "$name" --help) || continue # It is not built.
        expect_covered "flags of $name" "$(listed Options <<<"$help")" "$(used "$name")"
    done
    expect_covered "common flags" "$("$@" filter --help | listed 'Common options')" "$(used '\S+')"
}

"check_$1" "${@:2}"
