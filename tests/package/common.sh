#!/usr/bin/env bash
# What the package tests share. `SCRIPT SETTINGS CASE` calls the script's function test_CASE in an
# empty folder outside the source tree.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=settings.sh.in
source "$1"

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

skip() {
    echo "SKIPPED: $*" >&2
    exit 77
}

needs() {
    command -v "$1" >/dev/null || skip "$1 is not installed"
}

# expect_equal WHAT ACTUAL EXPECTED
expect_equal() {
    [[ $2 == "$3" ]] || fail "$1 is '$2', not '$3'"
}

# expect_match TEXT PATTERN. White space is squeezed, since CMake wraps its messages.
expect_match() {
    [[ $(tr -s '[:space:]' ' ' <<<"$1") =~ $2 ]] || fail "'$2' is not in: $1"
}

# expect_failure PATTERN COMMAND...
expect_failure() {
    local output
    if output=$("${@:2}" 2>&1); then
        fail "'${*:2}' succeeded: $output"
    fi
    expect_match "$output" "$1"
}

# Prints the block of the manual that follows <!-- snippet: NAME -->.
snippet() {
    sed -n "/^<!-- snippet: $1 -->/,/^\`\`\`\$/p" "$source_dir/docs/using-the-package.md" |
        sed '1,2d;$d' | grep '' || fail "the manual has no snippet $1"
}

# write_project SNIPPET [CXX] makes the project app/, with the programs `app` and `consumer`.
write_project() {
    local language=${2:-C} suffix=c
    [[ $language == C ]] || suffix=cpp
    mkdir app
    snippet main.c >"app/main.$suffix"
    cp "$here/consumer.c" "app/consumer.$suffix"
    {
        snippet "$1" | sed "s/LANGUAGES C)/LANGUAGES $language)/; s/main\.c)/main.$suffix)/"
        echo "add_executable(consumer consumer.$suffix)"
        echo "target_link_libraries(consumer PRIVATE conv::conv)"
        # A target may have the name of a system library that conv needs.
        printf 'add_library(%s INTERFACE)\n' m stdc++
    } >app/CMakeLists.txt
}

# configure SOURCE [OPTION...] configures in out/ with this build's compilers and sanitizers.
configure() {
    CC=$cc CXX=$cxx CFLAGS=${c_flags[*]} CXXFLAGS=${c_flags[*]} CMAKE_TOOLCHAIN_FILE=$toolchain \
        "$cmake" -B out --no-warn-unused-cli -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
        -DCMAKE_RUNTIME_OUTPUT_DIRECTORY="$PWD/out/\$<0:>" -S "$@"
}

expect_app_works() {
    expect_equal "the output of $1" "$("${emulator[@]}" "$1")" "20 80 20"
}

# expect_project_works BACKEND... builds and runs out/, whose conv must have just those back ends.
expect_project_works() {
    "$cmake" --build out
    expect_app_works out/app
    "${emulator[@]}" out/consumer | tee report
    expect_equal "the list of back ends" "$(sed -n 's/^built //p' report | sort)" \
        "$(printf '%s\n' "$@" | sort)"

    local line flag
    line=$(grep -m1 '"command":.*/app/main\.c' out/compile_commands.json)
    for flag in $line; do
        case $flag in
        -DNDEBUG) ;;
        -[mWfD]* | -std=*) [[ " ${c_flags[*]} " == *" $flag "* ]] || fail "$flag leaks: $line" ;;
        esac
    done
}

# An image with one bright pixel, and a check of what box:3 makes of it.
write_image() {
    printf 'P5\n5 1\n255\n\0\0\132\0\0' >"$1"
}

expect_blurred() {
    expect_equal "the samples of $1" "$(tail -c 5 "$1" | od -An -tu1 | xargs)" "0 30 30 30 0"
}

expect_command_works() {
    write_image in.pgm
    "${emulator[@]}" "$1" filter in.pgm out.pgm --kernel box:3
    expect_blurred out.pgm
}

# Prints the architectures of a file's GPU code, as CMake names them, sorted.
gpu_code() {
    {
        cuobjdump --list-elf "$1" | sed -n 's/.*\.sm_\([0-9a-z]*\)\.cubin$/\1-real/p'
        cuobjdump --list-ptx "$1" 2>&1 | sed -n 's/.*\.sm_\([0-9a-z]*\)\.ptx$/\1-virtual/p'
    } | sort -u | xargs
}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset CUDAARCHS DESTDIR CMAKE_BUILD_TYPE
