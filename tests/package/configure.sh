#!/usr/bin/env bash
# What the options do, and what configuring says about them.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

configure_library() {
    configure "$source_dir" -DCONV_BUILD_{APPS,TESTS,BENCH}=OFF "$@"
}

test_wrong_isa() {
    local isa=NEON reason="the target is not little-endian ARM"
    if [[ $(uname -m) != x86_64 ]]; then
        isa=AVX2 reason="the target is not x86-64"
    fi
    expect_failure "ENABLE_$isa is ON, but $reason" \
        configure_library -DENABLE_CUDA=OFF "-DENABLE_$isa=ON"
    expect_match "$(configure_library "-DENABLE_$isa=AUTO")" "${isa,,} off $reason"
}

test_no_toolkit() {
    export CUDACXX=$PWD/absent/nvcc
    local reason="no working CUDA compiler was found"
    expect_failure "ENABLE_CUDA is ON, but $reason" configure_library -DENABLE_CUDA=ON
    expect_match "$(configure_library -DENABLE_CUDA=AUTO)" "cuda off $reason"
}

test_cuda_too_old() {
    local reason="CMAKE_CUDA_ARCHITECTURES includes sm_61, and conv's kernels need sm_70"
    CUDAARCHS=61 expect_failure "ENABLE_CUDA is ON, but $reason" configure_library -DENABLE_CUDA=ON
    expect_match "$(configure_library -DENABLE_CUDA=AUTO '-DCMAKE_CUDA_ARCHITECTURES=86;61-real')" \
        "cuda off $reason"
}

test_no_protobuf() {
    local reason="protobuf-c \(libprotobuf-c-dev\) was not found"
    local options=(-DENABLE_CUDA=OFF "-DCMAKE_FIND_ROOT_PATH=$PWD"
        -DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY)
    expect_failure "ENABLE_ONNX is ON, but $reason" \
        configure_library "${options[@]}" -DENABLE_ONNX=ON
    expect_match "$(configure_library "${options[@]}" -DENABLE_ONNX=AUTO)" "onnx off $reason"
}

test_spellings() {
    expect_failure "ENABLE_OPENMP is 'maybe'; it takes AUTO, ON or OFF" \
        configure_library -DENABLE_CUDA=OFF -DENABLE_OPENMP=maybe
    expect_match "$(configure_library -DENABLE_OPENMP=ON -DCONV_ENABLE_OPENMP=no)" \
        "openmp off CONV_ENABLE_OPENMP is OFF"
}

# With every option left alone, a C compiler is enough.
test_bare_compiler() {
    cxx=$PWD/absent/c++
    expect_match "$(CUDACXX=$PWD/absent/nvcc configure "$source_dir")" \
        "tests on .*bench off there is no C\+\+ compiler"
}

# expect_gpu_code ARCHITECTURES compiles the smallest CUDA file of out/, and looks inside.
expect_gpu_code() {
    local object=backend_cuda/CMakeFiles/conv_cuda.dir/runtime/copy.cu.o
    "$cmake" --build out --target "$object"
    expect_equal "the GPU code" "$(gpu_code "out/$object")" "$1"
}

configure_cuda() {
    CUDACXX=$nvcc configure_library -G Ninja -DENABLE_CUDA=ON -DENABLE_{AVX2,AVX512,OPENMP}=OFF "$@"
}

test_cuda_option() {
    needs cuobjdump
    needs ninja
    CUDAARCHS=75 configure_cuda -DCMAKE_CUDA_ARCHITECTURES=86
    expect_gpu_code "86-real 86-virtual"
}

test_cuda_variable() {
    needs cuobjdump
    needs ninja
    CUDAARCHS=80-real configure_cuda
    expect_gpu_code 80-real
}

# The second run must not mistake what the first one cached for the user's choice.
test_cuda_default() {
    needs ninja
    local families='cuda on CUDA [0-9.]+ for [^ ].* 86-real .*[0-9]+-virtual '
    expect_match "$(configure_cuda)" "$families"
    expect_match "$(configure_cuda)" "$families"
}

test_cuda_all() {
    needs ninja
    if [[ $("$nvcc" --list-gpu-code) == *sm_60* ]]; then
        CUDAARCHS=all-major expect_failure "kernels need sm_70" configure_cuda
    else
        expect_match "$(CUDAARCHS=all-major configure_cuda)" "cuda on CUDA [0-9.]+ for all-major"
    fi
}

test_cuda_on_arm() {
    cat >jetson.cmake <<END
cmake_minimum_required(VERSION 3.25)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
include([[$source_dir/cmake/ConvCudaArchitectures.cmake]])
conv_default_cuda_architectures([[$nvcc]] architectures)
message(STATUS "\${architectures}")
END
    expect_match "$("$cmake" -P jetson.cmake)" ';87-real'
}

"test_$2"
