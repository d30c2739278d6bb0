#!/usr/bin/env bash
# make-samples.sh [EMULATOR...] CONV fills the current folder with tiny files, under the names that
# the manual's commands use.
set -euo pipefail

models=$(dirname "$0")/../compat
program=("$@")

# image FILE WIDTH HEIGHT SAMPLE...
image() {
    printf 'P2\n%d %d\n255\n%s\n' "$2" "$3" "${*:4}" >plain.pgm
    "${program[@]}" filter plain.pgm "$1" --kernel box:1 2>/dev/null
}

# array FILE SHAPE BYTES
array() {
    printf '\x93NUMPY\1\0\x76\0%-117s\n%s' \
        "{'descr': '|u1', 'fortran_order': False, 'shape': ($2), }" "$3" >"$1"
}

mkdir parts welds frames font
seven=(0 0 0 0 0 0 9 9 9 0 0 0 0 9 0 0 0 9 0 0 0 0 0 0 0)
image weld.png 5 5 "${seven[@]}"
for copy in psf.png parts/clip.png welds/weld.png font/7.png; do
    cp weld.png $copy
done

framed=(0 0 0 0 0 0 0)
for row in 0 5 10 15 20; do
    framed+=(0 "${seven[@]:row:5}" 0)
done
framed+=(0 0 0 0 0 0 0)
image frame.png 7 7 "${framed[@]}"
cp frame.png tray.png
cp frame.png meter.png
image scan.tif 7 7 "${framed[@]}"
cp scan.tif stack.tif
cp scan.tif frames/1.tif

# The stand-in for YuNet takes white for a face.
read -ra white < <(printf '255 %.0s' {1..64} && echo)
image photo.jpg 8 8 "${white[@]}"
cp photo.jpg crew.jpg
cp photo.jpg party.jpg
cp "$models/yunet.onnx" .
cp "$models/yunet.onnx" yunet_n_dynamic.onnx

cp "$models/filter.onnx" mnist-8.onnx
array digit.npy '1, 1, 1, 3' abc
array batch.npy '2, 1, 2, 2' abcdefgh
array weights.npy '2, 1, 1, 1' ab
echo 1 2 >bias.txt
