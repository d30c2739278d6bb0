#!/usr/bin/env bash
# The archives and the Debian packages, unpacked away from the build.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

pack() {
    "$cpack" -C "$config" -B "$PWD" --config "$build_dir/$1" -G "$2"
}

test_archive() {
    pack CPackConfig.cmake TGZ
    mkdir unpacked
    tar -xf conv-"$version"-*.tar.gz -C unpacked --strip-components=1
    expect_command_works unpacked/bin/conv

    write_project find-package
    configure app "-DCMAKE_PREFIX_PATH=$PWD/unpacked"
    expect_project_works "${built[@]}"
}

test_deb() {
    needs dpkg-shlibdeps
    needs file
    pack CPackConfig.cmake DEB
    local runtime=libconv${version%%.*} name
    local -A depends
    for name in "$runtime" libconv-dev conv; do
        depends[$name]=$(dpkg-deb --field "${name}_$version"_*.deb Depends)
        echo "$name depends on ${depends[$name]}"
    done
    expect_match "${depends[$runtime]}" libc6
    [[ ${built[*]} != *openmp* ]] || expect_match "${depends[$runtime]}" 'libg?omp'
    expect_match "${depends[libconv-dev]}" "$runtime \(= $version\)"
    expect_match "${depends[conv]}" "$runtime \(= $version\)"
    [[ ${depends[$runtime]} != *libpng* ]] || fail "the library depends on the command's codecs"
    [[ ${depends[$runtime]} != *protobuf* ]] || fail "the library depends on protobuf-c"

    if ((has_onnx)); then
        local onnx=libconv-onnx${version%%.*}
        expect_match "$(dpkg-deb --field "$onnx"_*.deb Depends)" libprotobuf-c
        expect_match "${depends[libconv-dev]}" "$onnx \(= $version\)"
        expect_match "${depends[conv]}" "$onnx \(= $version\)"
        dpkg-deb --extract "$onnx"_*.deb development
        dpkg-deb --extract "$onnx"_*.deb command
    fi
    dpkg-deb --extract "$runtime"_*.deb development
    dpkg-deb --extract libconv-dev_*.deb development
    write_project find-package
    configure app "-DCMAKE_PREFIX_PATH=$PWD/development/usr"
    expect_project_works "${built[@]}"

    dpkg-deb --extract "$runtime"_*.deb command
    dpkg-deb --extract conv_*.deb command
    expect_command_works command/usr/bin/conv
    [[ -s command/usr/share/man/man1/conv.1 ]] || fail "there is no manual page"
    if [[ $("$readelf" --dynamic command/usr/bin/conv) == *libpng* ]]; then
        expect_match "${depends[conv]}" libpng
    fi
}

test_source() {
    pack CPackSourceConfig.cmake TGZ
    tar -xf "conv-$version.tar.gz"
    expect_equal "what does not belong in the archive" \
        "$(find "conv-$version" -name .git -o -name CMakeCache.txt)" ""
    configure "conv-$version" -DENABLE_CUDA=OFF -DCONV_BUILD_{APPS,TESTS}=ON
}

"test_$2"
