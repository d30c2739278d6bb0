/* Edits the values in XML metadata, and leaves every other byte as it is. */
#ifndef CONV_APPS_XML_H
#define CONV_APPS_XML_H

#include "files/parts.h"

typedef struct xml_span {
    const char *start, *end;
} xml_span;

/* An element, or one of its attributes. Names keep their prefixes. */
typedef struct xml_item {
    xml_span element;
    xml_span attributes; /* All of the element's. */
    xml_span name;       /* The attribute's, or else the element's. */
    xml_span value;      /* The attribute's, or else the text that the element begins with. */
    bool is_attribute;
    char replacement[32]; /* An editor that leaves text here replaces the value. */
} xml_item;

/* Is called for each element, then for its attributes. Returns false to remove the item. */
typedef bool xml_editor(xml_item *item, void *context);

/* Rewrites a part. One whose tags are malformed is dropped as damaged. */
void xml_edit_part(image *out, metadata_part part, xml_editor *edit, void *context);

bool xml_equals(xml_span span, const char *text);

/* As xml_equals(), but the name may have any namespace prefix. */
bool xml_is_named(xml_span name, const char *local_name);

/* The value of one of the element's attributes; its `start` is NULL if there is none. */
xml_span xml_attribute(const xml_item *item, const char *name);

#endif
