# awk -v out=FOLDER -f extract.awk PAGE... writes each code block of Markdown, fenced or indented,
# to FOLDER/PAGE.HEADING.N, and prints that name with the block's language and its snippet marker.

function open_block(language) {
    name = page "." heading "." ++count[page "." heading]
    file = out "/" name
    printf "" >file
    print name, (language == "" ? "-" : language), marker
}

function close_block() {
    close(file)
    state = marker = gap = ""
}

FNR == 1 {
    if (state != "")
        close_block()
    page = FILENAME
    sub(/.*\//, "", page)
    sub(/\.md$/, "", page)
}

state == "fenced" {
    if ($0 ~ /^ *(```|~~~)/)
        close_block()
    else
        print >file
    next
}

state == "indented" && $0 == "" {
    gap = gap "\n"
    next
}

/^    / && (state == "indented" || previous == "") {
    if (state == "")
        open_block("")
    state = "indented"
    print gap substr($0, 5) >file
    gap = ""
    next
}

state == "indented" { close_block() }

/^ *(```|~~~)/ {
    open_block(substr($1, 4))
    state = "fenced"
}

/^#+ / {
    heading = tolower($0)
    sub(/^#+ /, "", heading)
    gsub(/[^a-z0-9]+/, "-", heading)
}

/^<!-- snippet: / { marker = $3 }

{ previous = $0 }
