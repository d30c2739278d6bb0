#!/usr/bin/env bash
# Each subcommand and flag of the command, with its effect, in formats that need no library.
#   command.sh CASE "CONV_HAS_JSON=0|1 CONV_HAS_ONNX=0|1" [EMULATOR...] CONV
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
parts=$2
program=("${@:3}")

conv() {
    "${program[@]}" "$@"
}

fail() {
    echo "FAILED at line ${BASH_LINENO[-3]}: $*" >&2
    exit 1
}

needs() {
    [[ $parts == *"$1=1"* ]] || { echo "SKIPPED: the command is built without $1" && exit 77; }
}

# prints PATTERN COMMAND... matches all that it prints, with each line break as a space.
prints() {
    local output
    output=$("${@:2}" | paste -sd' ') || fail "'${*:2}' failed"
    [[ $output =~ ^$1$ ]] || fail "'${*:2}' printed '$output', not '$1'"
}

# exits STATUS COMMAND...
exits() {
    local status=0
    "${@:2}" >/dev/null 2>&1 || status=$?
    ((status == $1)) || fail "'${*:2}' exited with $status, not $1"
}

# ends FILE u1|u2|f4 NUMBER... checks a file's last samples.
ends() {
    local actual order=little
    [[ $1 == *.npy ]] || order=big
    actual=$(tail -c $((${2:1} * ($# - 2))) "$1" | od -An -v --endian=$order "-t$2" | xargs)
    [[ $actual == "${*:3}" ]] || fail "$1 ends in '$actual', not '${*:3}'"
}

# holds FILE TEXT
holds() {
    grep -qaF -- "$2" "$1" || fail "$1 does not hold '$2'"
}

bytes() {
    printf '%b' "$(printf '\\x%02x' "$@")"
}

# pgm WIDTH HEIGHT SAMPLE...
pgm() {
    printf 'P2\n%d %d\n255\n%s\n' "$1" "$2" "${*:3}"
}

# npy SHAPE SAMPLE...
npy() {
    printf '\x93NUMPY\1\0\x76\0%-117s\n' "{'descr': '|u1', 'fortran_order': False, 'shape': ($1), }"
    bytes "${@:2}"
}

# A frame with a T at 1,1 and an L at 7,1, and a folder with each.
draw_letters() {
    mkdir font
    pgm 5 5 0 0 0 0 0 0 9 0 0 0 0 9 0 0 0 0 9 9 9 0 0 0 0 0 0 >font/L.pgm
    pgm 5 5 0 0 0 0 0 0 9 9 9 0 0 0 9 0 0 0 0 9 0 0 0 0 0 0 0 >font/T.pgm
    local blank=(0 0 0 0 0 0 0 0 0 0 0 0 0)
    pgm 13 7 "${blank[@]}" "${blank[@]}" \
        0 0 9 9 9 0 0 0 9 0 0 0 0 \
        0 0 0 9 0 0 0 0 9 0 0 0 0 \
        0 0 0 9 0 0 0 0 9 9 9 0 0 "${blank[@]}" "${blank[@]}" >frame.pgm
}

# What yunet.onnx takes for a face: a white cell of 16 pixels at 48,16.
draw_face() {
    {
        printf 'P5\n96 64\n255\n'
        head -c $((16 * 96)) /dev/zero
        printf '%48.0sxxxxxxxxxxxxxxxx%32.0s' {1..32} | tr ' x' '\0\377'
        head -c $((32 * 96)) /dev/zero
    } >face.pgm
    cp "$here/yunet.onnx" .
}

test_common() {
    prints 'conv [0-9]+\.[0-9]+\.[0-9]+' conv --version
    prints 'Usage: conv .*' conv --help
    prints 'Usage: conv pool .*' conv pool --help
    prints '.*scalar.*' conv info --backend scalar
    exits 2 conv abacus
    exits 2 conv pool --abacus
    exits 1 conv pool absent.pgm o.pgm --max 1

    conv filter in.pgm o.pgm --kernel box:1 --backend scalar --device 0 --threads 1 \
        --algorithm general --explain 2>explained
    ends o.pgm u1 1 2 3 4
    holds explained scalar
    holds explained general
    exits 1 conv filter in.pgm o.pgm --kernel box:1 --backend cpu --device 1
    exits 1 conv filter in.pgm o.pgm --kernel box:1 --max-pixels 3

    npy '2, 1, 2' 1 2 3 4 >cube.npy
    conv pool cube.npy o.npy --max global --layout hwc
    ends o.npy f4 3 4
    conv pool cube.npy o.npy --max global --layout chw
    ends o.npy f4 2 4
    conv pool cube.npy o.npy --max global --layout nhw
    ends o.npy f4 2 4
}

test_filter() {
    echo 1 0 0 0 0 >left.txt
    conv filter in.pgm o.pgm --kernel left.txt
    ends o.pgm u1 3 2 1 2
    conv filter in.pgm o.pgm --kernel left.txt --border reflect101
    ends o.pgm u1 3 2 1 2
    conv filter in.pgm o.pgm --kernel left.txt --border reflect
    ends o.pgm u1 2 1 1 2
    conv filter in.pgm o.pgm --kernel left.txt --border replicate
    ends o.pgm u1 1 1 1 2
    conv filter in.pgm o.pgm --kernel left.txt --border wrap
    ends o.pgm u1 3 4 1 2
    conv filter in.pgm o.pgm --kernel left.txt --border constant:7
    ends o.pgm u1 7 7 1 2
    conv filter in.pgm o.pgm --kernel left.txt --border zero --convolve
    ends o.pgm u1 3 4 0 0

    echo 1 3 >pair.txt
    echo 100 >bias.txt
    conv filter in.pgm o.npy --kernel pair.txt --border valid --unit-sum
    ends o.npy f4 1.75 2.75 3.75
    holds o.npy '(1, 3)'
    conv filter in.pgm o.pgm --kernel pair.txt --border zero --pad 0,0,0,2 --stride 1x2 \
        --dilation 1x2 --bias bias.txt
    ends o.pgm u1 110 103
    conv filter in.pgm o.pgm --kernel box:1 --stretch --type u16
    ends o.pgm u2 0 21845 43690 65535
    conv filter in.pgm o.npy --kernel sobel-x --type f32
    ends o.npy f4 0 8 8 0
    conv filter in.pgm o.npy --kernel sobel-y
    ends o.npy f4 0 0 0 0
    exits 2 conv filter in.pgm o.npy --kernel sobel-z
    conv filter in.pgm o.npy --kernel laplace
    ends o.npy f4 2 0 0 -2
    conv filter in.pgm o.npy --kernel sharpen
    ends o.npy f4 -1 2 3 6
    conv filter in.pgm o.npy --kernel gauss:1 --type u8
    ends o.npy u1 2 2 3 3

    npy '1, 2, 1, 2' 1 2 3 4 >planes.npy
    npy '2, 1, 1, 1' 1 10 >weights.npy
    conv filter planes.npy o.npy --kernel weights.npy --groups 2
    ends o.npy f4 1 2 30 40

    echo 2 >double.txt
    printf 'P7\nWIDTH 1\nHEIGHT 1\nDEPTH 2\nMAXVAL 255\nTUPLTYPE GRAYSCALE_ALPHA\n' >a.pam
    printf 'ENDHDR\n\3\5' >>a.pam
    conv filter a.pam o.npy --kernel double.txt --keep-alpha
    ends o.npy f4 6 5
    conv filter a.pam o.npy --kernel laplace --plain-alpha --quiet
    ends o.npy f4 0 0
    conv filter in.pgm --out filtered --kernel pair.txt --border valid --nodata 1
    ends filtered/in.pgm u1 8 11 15
    conv filter in.pgm o.pgm --kernel box:1 --strip --page 0
    ends o.pgm u1 1 2 3 4
    exits 1 conv filter in.pgm o.pgm --kernel box:1 --page 1
    exits 2 conv filter in.pgm o.pgm --kernel box:1 --quality 80
    npy '2, 1, 2' 1 2 3 4 >stack.npy
    conv filter stack.npy o.npy --kernel box:2x1x1 --border valid --volume
    ends o.npy f4 2 3
    exits 1 conv filter in.pgm o.npy --kernel gauss:1 --volume
}

test_pool() {
    conv pool in.pgm o.npy --avg 1x2
    ends o.npy f4 1.5 3.5
    conv pool in.pgm o.npy --avg 1x2 --pad 0,1,0,0 --ceil --count-pad
    ends o.npy f4 0.5 2.5 4
    conv pool in.pgm o.npy --max 1x2 --stride 1 --dilation 1x2 --type u16
    ends o.npy u2 3 4
    conv pool in.pgm --out pooled --avg 1x4 --nodata 4 --plain-alpha
    ends pooled/in.pgm u1 2
    conv pool in.pgm o.pgm --max 1x2 --strip
    ends o.pgm u1 2 4
    exits 2 conv pool in.pgm o.pgm --max 1x2 --quality 80
    exits 1 conv pool in.pgm o.npy --max 2x1x1 --volume
}

test_rank() {
    conv rank in.pgm o.pgm --median 1x3 --border replicate --strip
    ends o.pgm u1 1 2 3 4
    conv rank in.pgm o.npy --erode disk:1 --type u16
    ends o.npy u2 1 1 2 3
    conv rank in.pgm --out ranked --dilate 3 --nodata 4 --plain-alpha
    ends ranked/in.pgm u1 2 3 3 4
    conv rank in.pgm o.pgm --open 3
    ends o.pgm u1 1 2 3 3
    conv rank in.pgm o.pgm --close 3
    ends o.pgm u1 2 2 3 4
    conv rank in.pgm o.pgm --tophat 3 --stretch
    ends o.pgm u1 0 0 0 255
    conv rank in.pgm o.pgm --blackhat 3
    ends o.pgm u1 1 0 0 0
    exits 1 conv rank in.pgm o.pgm --median 3 --volume
    exits 2 conv rank in.pgm o.pgm --median 3 --quality 80
}

test_match() {
    draw_letters
    local head=image,template,x,y,width,height,cx,cy,angle,score one='(1|1\.0+|0\.999[0-9]*)'
    local L='frame.pgm,L,7,1,5,5,9,3,0,' T='frame.pgm,T,1,1,5,5,3,3,0,' any='frame.pgm,[^ ]*'
    prints "$head $L$one" conv match frame.pgm --template font/L.pgm
    prints "$head $L$one" conv match - --template font/L.pgm --method ncc <<<frame.pgm
    prints "$head ${L}405" conv match frame.pgm --template font/L.pgm --method ccorr
    prints "$head ${L}0" conv match frame.pgm --template font/L.pgm --method ssd --max-score 1
    prints "$head $T$one" conv match frame.pgm --template font --method zncc --roi 0,0,7,7
    prints "$head $any" conv match frame.pgm --template font --max-hits 1
    prints "$head $any $any" conv match frame.pgm --template font --max-hits 1 --per-template
    prints "$head $L$one( $any)+" conv match frame.pgm --template font/L.pgm --min-score L=0.2
    cp font/L.pgm twin.pgm
    prints "$head $any" conv match frame.pgm --template font/L.pgm --template twin.pgm
    prints "$head $any $any" conv match frame.pgm --template font/L.pgm --template twin.pgm \
        --max-overlap 1
    exits 1 conv match frame.pgm --template font --max-candidates 1

    # Under its own ink as a mask, any solid patch matches a letter.
    pgm 5 5 9 9 9 9 9 9 9 9 9 9 9 9 9 9 9 9 9 9 9 9 9 9 9 9 9 >solid.pgm
    prints "$head solid.pgm,L,0,0,5,5,2,2,0,0" \
        conv match solid.pgm --template font/L.pgm --mask font/L.pgm --method ssd

    pgm 5 5 0 0 0 0 0 0 9 9 9 0 0 0 0 9 0 0 0 0 9 0 0 0 0 0 0 >turned.pgm
    prints "$head frame.pgm,turned(,[0-9.]+){6},(179|180)[0-9.]*,$one" \
        conv match frame.pgm --template turned.pgm --angle 170:190 --exhaustive
    pgm 5 5 0 0 0 0 0 0 4 4 0 0 0 4 4 0 0 0 4 8 8 4 0 0 0 0 0 >between.pgm
    prints "$head frame.pgm,between,6\.[3-7][^ ]*" \
        conv match frame.pgm --template between.pgm --subpixel --min-score 0.7

    conv match frame.pgm --template font --maps m.npy --overlay o.ppm >/dev/null
    holds m.npy '(2, 3, 9)'
    holds o.ppm '13 7'
    conv match font/L.pgm --template font/L.pgm --method ccorr --maps m.npy --same --stretch >hits
    holds m.npy '(1, 5, 5)'
    ends m.npy f4 1 0.4 0.2 0 0 0.4 0.2 0.2 0 0 0.2 0.2 0.2
}

test_digits() {
    draw_letters
    prints TL conv digits frame.pgm --glyphs font --overlay o.ppm
    holds o.ppm '13 7'
    prints L conv digits frame.pgm --glyphs font --roi 6,0,7,7
    exits 1 conv digits frame.pgm --glyphs font --max-candidates 1
    rm font/T.pgm
    prints '[?]L' conv digits frame.pgm --glyphs font
    prints 'L[L ]+' conv digits frame.pgm --glyphs font --min-score 0.2
    pgm 3 3 9 0 0 9 0 0 9 9 9 >font/l.pgm
    prints '[?]L' conv digits frame.pgm --glyphs font
    prints '[?](Ll|lL)' conv digits frame.pgm --glyphs font --max-overlap 1
}

test_faces() {
    needs ONNX
    draw_face
    local head=image,x,y,w,h,right_eye_x,right_eye_y,left_eye_x,left_eye_y,nose_x,nose_y
    head+=,right_mouth_x,right_mouth_y,left_mouth_x,left_mouth_y,score
    local face='face.pgm,48[.0]*,16[.0]*,16[.0]*,16[.0]*,[^ ]*'
    prints "$head $face( face.pgm,[^ ]*){4}" conv faces face.pgm --model yunet.onnx
    prints "$head $face" conv faces face.pgm --model yunet.onnx --max-overlap 0.2
    prints "$head $face" conv faces face.pgm --model yunet.onnx --min-score 0.9 --overlay o.ppm
    holds o.ppm '96 64'
    prints "$head $face" conv faces face.pgm --model yunet.onnx --max-side 48
    exits 1 conv faces face.pgm --model yunet.onnx --max-candidates 1
}

test_run() {
    needs ONNX
    npy '1, 1, 1, 3' 50 2 1 >x.npy
    conv run "$here/filter.onnx" x.npy --out results
    ends results/output_y.npy f4 30 0
    exits 1 conv run "$here/filter.onnx" x.npy --out results --max-model-bytes 10
}

test_json() {
    needs JSON
    draw_letters
    local scalar='\{"name":"scalar","built":true,"available":true,"reason":""'
    prints "\\{\"version\":.*\"backends\":.*$scalar.*" conv info --json
    prints '\{"image":"frame.pgm","results":\[\{"template":"L","x":7,"y":1,"width":5,.*\}\]\}' \
        conv match frame.pgm --template font/L.pgm --json
    prints '\{"image":"frame.pgm",.*"text":"TL".*' conv digits frame.pgm --glyphs font --json
    conv match absent.pgm --template font --json >lines 2>/dev/null || echo "status $?" >>lines
    prints '\{"image":"absent.pgm","error":".*"\} status 1' cat lines
    if [[ $parts == *ONNX=1* ]]; then
        draw_face
        prints '\{"image":"face.pgm","results":\[\{"x":48,"y":16,"w":16,"h":16,.*' \
            conv faces face.pgm --model yunet.onnx --json
    fi
}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
pgm 4 1 1 2 3 4 >in.pgm
"test_$1"
