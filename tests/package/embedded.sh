#!/usr/bin/env bash
# Projects that build conv as a part of their own.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

# With this build's back ends, from a C++-only project whose own options say the opposite.
test_add_subdirectory() {
    [[ $cxx ]] || skip "there is no C++ compiler"
    write_project add-subdirectory CXX
    # In place of a copy, so that a compiler cache recognises the files.
    sed -i "s|^add_subdirectory(conv)|add_subdirectory([[$source_dir]] conv)|" app/CMakeLists.txt

    local name options=()
    for name in "${built[@]}"; do
        options+=("-DENABLE_${name^^}=OFF")
    done
    for name in "${absent[@]}"; do
        options+=("-DENABLE_${name^^}=ON" "-DCONV_ENABLE_${name^^}=OFF")
    done
    CUDACXX=$nvcc CUDAARCHS=${cuda_architectures// /;} configure app "${options[@]}" \
        "-DCMAKE_BUILD_TYPE=$config" "-DCONV_WARNINGS_AS_ERRORS=$warnings_as_errors"
    expect_project_works "${built[@]}"

    [[ ! -e out/conv/bin ]] || fail "conv built programs: $(ls out/conv/bin)"
    "$cmake" --install out --prefix installed
    [[ ! -e installed ]] || fail "conv installed files: $(find installed -type f)"
}

# Shared and scalar, from a C-only project with no build type, and with a flag that conv must undo.
test_fetch_content() {
    needs git
    c_flags+=(-ffast-math)
    unset "${!GIT_@}"
    git init --quiet --initial-branch=main origin
    cp -R "$source_dir"/{CMakeLists.txt,cmake,core,onnx,backend_*} origin
    git -C origin add .
    git -C origin -c user.name=test -c user.email=test@example.com -c commit.gpgSign=false \
        commit --quiet --message=conv

    write_project fetch-content
    configure app "-DCONV_REPOSITORY=file://$PWD/origin" -DBUILD_SHARED_LIBS=ON \
        -DCONV_ENABLE_{AVX2,AVX512,NEON,OPENMP,OPENCL}=OFF
    expect_project_works scalar
    if grep '^CMAKE_BUILD_TYPE:STRING=.' out/CMakeCache.txt; then
        fail "conv set its parent's build type"
    fi
}

"test_$2"
