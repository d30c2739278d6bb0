/* A minimal XML scanner that rewrites elements and attributes through a callback. */
#include "files/xml.h"

#include <string.h>

#define BLANKS " \t\r\n"

typedef struct xml_tag {
    xml_span whole, name, attributes;
    int depth_change; /* 1 for <a>, -1 for </a>, and 0 for <a/>. */
} xml_tag;

typedef struct xml_rewriter {
    FILE *file;
    const char *copied; /* The input up to here has been written, or removed. */
    xml_editor *edit;
    void *context;
} xml_rewriter;

bool xml_equals(xml_span span, const char *text)
{
    return span.start && (size_t)(span.end - span.start) == strlen(text) &&
           memcmp(span.start, text, strlen(text)) == 0;
}

bool xml_is_named(xml_span name, const char *local_name)
{
    const char *colon = memchr(name.start, ':', (size_t)(name.end - name.start));
    return xml_equals((xml_span){colon ? colon + 1 : name.start, name.end}, local_name);
}

/* Reads name="value" and moves past it, if that is what comes next. */
static bool next_attribute(const char **at, xml_span *name, xml_span *value)
{
    name->start = *at + strspn(*at, BLANKS);
    name->end = name->start + strcspn(name->start, BLANKS "=<>/");
    const char *equals = name->end + strspn(name->end, BLANKS);
    if (*equals != '=')
        return false;
    const char *quote = equals + 1 + strspn(equals + 1, BLANKS);
    if (*quote != '"' && *quote != '\'')
        return false;
    *value = (xml_span){quote + 1, strchr(quote + 1, *quote)};
    if (value->end)
        *at = value->end + 1;
    return value->end != NULL;
}

xml_span xml_attribute(const xml_item *item, const char *name)
{
    xml_span found, value;

    for (const char *at = item->attributes.start; next_attribute(&at, &found, &value);)
        if (xml_equals(found, name))
            return value;
    return (xml_span){0};
}

/* Finds the next tag, past any comments, CDATA sections and declarations; NULL if there is none. */
static const char *find_tag(const char *at)
{
    while (at && (at = strchr(at, '<')) && (at[1] == '!' || at[1] == '?'))
        at = strstr(at, strncmp(at, "<!--", 4) == 0        ? "-->"
                        : strncmp(at, "<![CDATA[", 9) == 0 ? "]]>"
                                                           : ">");
    return at;
}

static bool read_tag(const char *start, xml_tag *tag)
{
    const bool closes = start[1] == '/';
    const char *name = start + 1 + closes, *at = name + strcspn(name, BLANKS "<>/");
    xml_span key, value;

    tag->name = (xml_span){name, at};
    while (next_attribute(&at, &key, &value))
        continue;
    tag->attributes = (xml_span){tag->name.end, at};
    at += strspn(at, BLANKS);
    tag->depth_change = closes ? -1 : *at != '/';
    at += *at == '/';
    tag->whole = (xml_span){start, at + 1};
    return *at == '>';
}

static void replace(xml_rewriter *out, xml_span span, const char *text)
{
    fwrite(out->copied, 1, (size_t)(span.start - out->copied), out->file);
    fputs(text, out->file);
    out->copied = span.end;
}

/* Returns false if the element is to be removed. */
static bool edit_element(xml_rewriter *out, const xml_tag *tag)
{
    const char *text = tag->whole.end;
    xml_item element = {.element = tag->name,
                        .attributes = tag->attributes,
                        .name = tag->name,
                        .value = {text, text + (tag->depth_change ? strcspn(text, "<") : 0)}};

    if (!out->edit(&element, out->context))
        return false;
    for (const char *at = tag->attributes.start;;) {
        const char *start = at;
        xml_item item = {.element = tag->name, .attributes = tag->attributes, .is_attribute = true};
        if (!next_attribute(&at, &item.name, &item.value))
            break;
        if (!out->edit(&item, out->context))
            replace(out, (xml_span){start, at}, "");
        else if (*item.replacement)
            replace(out, item.value, item.replacement);
    }
    if (*element.replacement && tag->depth_change)
        replace(out, element.value, element.replacement);
    return true;
}

static bool rewrite(xml_rewriter *out)
{
    const char *removed = NULL; /* The start of the element that is being removed. */
    int64_t depth = 0, removed_depth = 0;
    xml_tag tag = {0};

    for (const char *at = out->copied; (at = find_tag(at)); at = tag.whole.end) {
        if (!read_tag(at, &tag) || depth + tag.depth_change < 0)
            return false;
        if (!removed && tag.depth_change >= 0 && !edit_element(out, &tag)) {
            removed = at;
            removed_depth = depth;
        }
        depth += tag.depth_change;
        if (removed && depth == removed_depth) {
            replace(out, (xml_span){removed, tag.whole.end}, "");
            removed = NULL;
        }
    }
    fputs(out->copied, out->file);
    return depth == 0 && tag.whole.start;
}

void xml_edit_part(image *out, metadata_part part, xml_editor *edit, void *context)
{
    const char *text = part_data(out, part);
    part_stream stream = {0};

    if (!text)
        return;
    const bool ok = part_stream_open(&stream, out) &&
                    rewrite(&(xml_rewriter){stream.file, text, edit, context});
    part_stream_close(&stream, out, part);
    if (!ok)
        part_drop_damaged(out, part);
}
