#!/usr/bin/env bash
# What the built library holds, needs and picks.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

# expect_exports LIBRARY LIST
expect_exports() {
    if ((shared)); then
        "$nm" --dynamic --defined-only "$1" | awk '$2 != "A" { sub(/@.*/, "", $3); print $3 }'
    else
        "$readelf" --syms --wide "$1" |
            awk '$5 == "GLOBAL" && $6 == "DEFAULT" && $7 != "UND" && $8 ~ /^convi?_/ { print $8 }'
    fi | sort >exported
    sort "$source_dir/$2" | diff - exported ||
        fail "$2 (<) and the library's public symbols (>) differ"
}

test_exports() {
    expect_exports "$library" core/exports.txt
    ((!has_onnx)) || expect_exports "$onnx_library" onnx/exports.txt
}

test_soname_and_needs() {
    "$readelf" --dynamic "$library" >dynamic
    expect_equal soname "$(sed -n 's/.*SONAME.*\[\(.*\)\]/\1/p' dynamic)" "libconv.so.${version%%.*}"

    local allowed='ld-linux.*|lib(c|m|pthread|gcc_s|gomp|omp|[a-z]+san)'
    ((!has_cuda)) || allowed+='|lib(stdc\+\+|dl|rt)'
    if grep NEEDED dynamic | grep -Ev "\[($allowed)\.so"; then
        fail "the library needs more than it should"
    fi
}

test_size() {
    "$strip" -o stripped "$library"
    local bytes
    bytes=$(wc -c <stripped)
    echo "$bytes bytes"
    ((bytes < 3000000)) || fail "the stripped library is not under 3 MB"
}

test_cuda_architectures() {
    needs cuobjdump
    local name wanted=()
    for name in $cuda_architectures; do
        case $name in
        *-real | *-virtual) wanted+=("$name") ;;
        [0-9]*) wanted+=("$name-real" "$name-virtual") ;;
        *) skip "only nvcc knows what '$name' stands for" ;;
        esac
    done
    expect_equal "the GPU code" "$(gpu_code "$library")" \
        "$(printf '%s\n' "${wanted[@]}" | sort -u | xargs)"
}

# expect_cpu_picks MODEL BACKEND. qemu faults on any instruction that the model lacks.
expect_cpu_picks() {
    needs qemu-x86_64
    local programs=$build_dir/bin
    [[ ! -d $programs/$config ]] || programs+=/$config
    qemu-x86_64 -cpu "$1" "$programs/conv-test-consumer" | tee report
    expect_equal "the choice on $1" "$(sed -n 's/^default //p' report)" "$2"
    CONV_TEST_SCALE=0.005 qemu-x86_64 -cpu "$1" "$programs/conv-test-library" random_
}

test_nehalem() {
    expect_cpu_picks Nehalem scalar
}

test_haswell() {
    expect_cpu_picks Haswell avx2
}

"test_$2"
