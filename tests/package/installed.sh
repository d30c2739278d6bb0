#!/usr/bin/env bash
# Projects that use this build once it is installed, and then moved.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

prefix=$PWD/moved/elsewhere
"$cmake" --install "$build_dir" --config "$config" --prefix "$PWD/first" >/dev/null
mkdir moved
mv first "$prefix"

configure_app() {
    local options=("-DCMAKE_PREFIX_PATH=$prefix")
    ((${#emulator[@]} == 0)) || options=("-DCMAKE_FIND_ROOT_PATH=$prefix")
    if ((shared)); then
        options+=(-DCMAKE_DISABLE_FIND_PACKAGE_{CUDAToolkit,OpenMP}"=ON")
    elif ((has_cuda)); then
        options+=("-DCUDAToolkit_ROOT=$(dirname "$nvcc")/..")
    fi
    configure app "${options[@]}"
}

test_c() {
    write_project find-package
    configure_app
    expect_project_works "${built[@]}"
}

test_cxx() {
    [[ $cxx ]] || skip "there is no C++ compiler"
    write_project find-package CXX
    configure_app
    expect_project_works "${built[@]}"
}

test_pkg_config() {
    needs pkg-config
    export PKG_CONFIG_PATH=$prefix/$libdir/pkgconfig LD_LIBRARY_PATH=$prefix/$libdir
    expect_equal version "$(pkg-config --modversion conv)" "$version"
    expect_match "$(pkg-config --cflags conv)" '^-I[^ ]+ ?$'
    expect_match "$(pkg-config --static --libs conv)" ' -lm '

    write_project find-package
    cd app
    local option
    for option in "" --static; do
        snippet pkg-config | sed "s|^cc |'$cc' ${c_flags[*]} |; s/--cflags/$option &/" | sh -ex
        expect_app_works ./app
    done
}

# Configures a project that calls find_package() with the given arguments.
find_conv() {
    snippet find-package | sed "s/^find_package.*/find_package(conv $*)/" >app/CMakeLists.txt
    configure_app
}

test_components() {
    write_project find-package
    find_conv "$version" EXACT CONFIG REQUIRED COMPONENTS "${built[@]}" \
        OPTIONAL_COMPONENTS "${absent[@]}"
    local name
    for name in "${absent[@]}"; do
        expect_failure "lacks $name: [a-zA-Z][^.]{10}" find_conv CONFIG REQUIRED COMPONENTS "$name"
    done
    ((has_onnx)) || expect_failure "lacks onnx: [a-zA-Z]" find_conv CONFIG REQUIRED COMPONENTS onnx
    expect_failure "no component of that name" find_conv CONFIG REQUIRED COMPONENTS vulkan
    expect_failure "requested version" find_conv $((${version%%.*} + 1)) CONFIG REQUIRED

    rm -f "$prefix/$libdir"/cmake/conv/conv-command*
    find_conv CONFIG REQUIRED
    expect_failure "lacks command: it is not installed" find_conv CONFIG REQUIRED COMPONENTS command
}

# A find module stands for the toolkit of the next major version.
test_next_cuda() {
    write_project find-package
    mkdir modules
    cat >modules/FindCUDAToolkit.cmake <<'END'
math(EXPR CUDAToolkit_VERSION_MAJOR "${CUDAToolkit_FIND_VERSION_MAJOR} + 1")
set(CUDAToolkit_VERSION ${CUDAToolkit_VERSION_MAJOR}.0)
set(CUDAToolkit_FOUND TRUE)
add_library(CUDA::cudart_static INTERFACE IMPORTED)
END
    expect_failure "static conv was built with CUDA [0-9]+, and cannot be linked with CUDA [0-9]+" \
        configure app "-DCMAKE_PREFIX_PATH=$prefix" "-DCMAKE_MODULE_PATH=$PWD/modules"
}

# The example gets as far as parsing a file, and its message comes through both libraries.
expect_reads_onnx() {
    echo "version https://git-lfs.github.com/spec/v1" >pointer.onnx
    expect_failure "pointer.onnx: .* Git LFS pointer" "${emulator[@]}" "$1" pointer.onnx
}

test_onnx() {
    write_project find-package
    snippet onnx >>app/CMakeLists.txt
    cp "$source_dir/apps/examples/find_faces.c" app
    configure_app
    "$cmake" --build out --target find_faces
    expect_reads_onnx out/find_faces

    needs pkg-config
    export PKG_CONFIG_PATH=$prefix/$libdir/pkgconfig LD_LIBRARY_PATH=$prefix/$libdir
    local flags
    read -ra flags <<<"$(pkg-config --cflags --libs conv-onnx)"
    "$cc" "${c_flags[@]}" app/find_faces.c -o find_faces "${flags[@]}"
    expect_reads_onnx ./find_faces
}

test_command() {
    expect_command_works "$prefix/bin/conv"
    [[ -s $prefix/share/man/man1/conv.1 ]] || fail "there is no manual page"
    ((${#emulator[@]} == 0)) || return 0

    write_project find-package
    snippet components >>app/CMakeLists.txt
    write_image app/in.pgm
    local answers=(FALSE TRUE)
    expect_match "$(configure_app)" "conv has CUDA: ${answers[has_cuda]}"
    "$cmake" --build out --target blur
    expect_blurred out/out.pgm
}

test_paths() {
    # Only where a path begins, since a folder such as /conv is also a part of innocent ones.
    # build/tools holds the compilers and toolkits that .ci/matrix installs.
    local folders="\Q$source_dir\E|\Q$build_dir\E|\Q$work/first\E"
    local forbidden=(-P -e '(^|[^\w}.]|(^|\W)-\w+)('"$folders"')(?![\w.-]|/build/tools/)')
    if grep -rI "${forbidden[@]}" "$prefix"; then
        fail "an installed file names a folder of the build"
    fi
    if find "$prefix" -type f \( -name 'libconv*.so*' -o -name conv \) \
        -exec "$readelf" --dynamic {} \; | grep "${forbidden[@]}"; then
        fail "an installed binary looks for libraries in the build"
    fi
}

"test_$2"
