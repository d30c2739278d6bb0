/*
 * Validation, which does not depend on the shapes of the inputs: checks the graph, sorts it, infers
 * the element types, and marks the needed and static values.
 */
#include "base/arith.h"
#include "base/error.h"
#include "net/ops/operators.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* One word of a schema's `attributes`. */
typedef struct rule {
    const char *name, *form; /* `form` begins at the ':' or the '='. */
    size_t name_length, form_length;
    bool is_required;
} rule;

static bool parse_rule(const char **rules, rule *r)
{
    const char *at = *rules ? *rules + strspn(*rules, " ") : "";
    r->is_required = *at == '!';
    r->name = at + r->is_required;
    r->name_length = strcspn(r->name, ":=");
    r->form = r->name + r->name_length;
    r->form_length = strcspn(r->form, " ");
    *rules = r->form + r->form_length;
    return *at != '\0';
}

static bool has_name(const rule *r, const char *name)
{
    return strncmp(r->name, name, r->name_length) == 0 && name[r->name_length] == '\0';
}

static bool is_choice(const rule *r, const char *text)
{
    for (const char *at = r->form; at < r->form + r->form_length;) {
        const size_t length = strcspn(++at, "| ");
        if (strncmp(at, text, length) == 0 && text[length] == '\0')
            return true;
        at += length;
    }
    return false;
}

static bool has_form(const conv_attribute *a, char form)
{
    switch (form) {
    case 'i':
        return a->ints && a->count == 1;
    case 'f':
        return a->floats && a->count == 1;
    case 'I':
        return a->ints;
    case 'F':
        return a->floats;
    default:
        return a->tensor;
    }
}

/* The list of unsupported features, without repeats. Its size is what an error message can hold. */
typedef struct findings {
    char text[3000];
    size_t length;
    bool is_cut;
} findings;

__attribute__((format(printf, 3, 4))) static void add_finding(findings *f, const convi_node *node,
                                                              const char *format, ...)
{
    char feature[160] = "; ";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(feature + 2, sizeof feature - 2, format, arguments);
    va_end(arguments);
    const size_t length = strlen(feature), room = sizeof f->text - f->length;
    for (const char *at = f->text; (at = strstr(at, feature)); at++)
        if (!at[length] || at[length] == ';' || strncmp(at + length, " (", 2) == 0)
            return;

    /* Once the list is half full, node names are left out to make room for more features. */
    const int added =
        f->length < sizeof f->text / 2
            ? snprintf(f->text + f->length, room, "%s (node '%.60s')", feature, node->name)
            : snprintf(f->text + f->length, room, "%s", feature);
    if ((size_t)added < room)
        f->length += (size_t)added;
    else
        f->is_cut = true;
    f->text[f->length] = '\0';
}

static void check_attribute(const convi_node *node, const conv_attribute *a, findings *f)
{
    rule r;
    bool found = false;
    for (const char *rules = node->schema->attributes; !found && parse_rule(&rules, &r);)
        found = has_name(&r, a->name);
    char number[24] = "";
    if (has_form(a, 'i'))
        snprintf(number, sizeof number, "%" PRId64, a->ints[0]);
    const char *value = a->text ? a->text : number;

    if (!found)
        add_finding(f, node, "%s with the attribute %.60s", node->op, a->name);
    else if (r.form[0] == '=' && (a->text || *number)) {
        const bool takes_numbers = r.form[1] >= '0' && r.form[1] <= '9';
        if (!is_choice(&r, value) || takes_numbers == (a->text != NULL))
            add_finding(f, node, "%s with %s = %.60s", node->op, a->name, value);
    } else if (r.form[0] == ':' && r.form[1] == 'W' && a->ints) {
        if (a->count > 2)
            add_finding(f, node, "%s in %zu dimensions", node->op, a->count);
    } else if (r.form[0] == '=' || r.form[1] == 'W' || !has_form(a, r.form[1]))
        add_finding(f, node, "%s with another type of %s", node->op, a->name);
}

static conv_status check_support(const convi_graph *graph)
{
    findings f = {0};
    for (ptrdiff_t i = 0; i < graph->nodes.count; i++) {
        const convi_node *node = graph->nodes.items[i];
        if (!node->schema) {
            add_finding(&f, node, "the operator %.60s", node->op);
            continue;
        }
        for (ptrdiff_t a = 0; a < node->attribute_count; a++)
            check_attribute(node, &node->attributes[a], &f);
        for (ptrdiff_t o = 1; o < node->output_count && !node->schema->has_many_outputs; o++)
            if (node->outputs[o] && node->outputs[o]->is_needed)
                add_finding(&f, node, "output %td of %s", o + 1, node->op);
        /* From opset 7 to 13, only the extra outputs show that it is in training mode. */
        if (node->schema->lower == convi_op_batch_norm && node->output_count > 1 &&
            !convi_node_attribute(node, "is_test") && !convi_node_attribute(node, "training_mode"))
            add_finding(&f, node, "%s in training mode", node->op);
    }
    if (f.length == 0)
        return CONV_OK;
    return convi_fail(CONV_ERR_UNSUPPORTED, "conv does not support%s%s", f.text + 1,
                      f.is_cut ? "; and more" : "");
}

static conv_status check_node(const convi_node *node)
{
    const convi_operator *schema = node->schema;
    if (node->opset < 1)
        return convi_fail(CONV_ERR_ARGUMENT, "its opset is %" PRId64, node->opset);
    if (node->input_count > schema->max_inputs)
        return convi_fail(CONV_ERR_ARGUMENT, "it has %td inputs, but takes at most %d",
                          node->input_count, schema->max_inputs);
    const ptrdiff_t required = schema->max_inputs == CONVI_ANY_NUMBER ? node->input_count : 0;
    for (ptrdiff_t i = 0; i < convi_max(schema->min_inputs, required); i++)
        if (i >= node->input_count || !node->inputs[i])
            return convi_fail(CONV_ERR_ARGUMENT, "its input %td is missing", i + 1);
    for (ptrdiff_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->source == CONVI_SOURCE_UNDEFINED)
            return convi_fail(CONV_ERR_ARGUMENT,
                              "it reads '%s', which is no input, no stored value and no node's "
                              "output",
                              node->inputs[i]->name);
    rule r;
    for (const char *rules = schema->attributes; parse_rule(&rules, &r);) {
        bool found = !r.is_required;
        for (ptrdiff_t a = 0; a < node->attribute_count; a++)
            found |= has_name(&r, node->attributes[a].name);
        if (!found)
            return convi_fail(CONV_ERR_ARGUMENT, "its attribute %.*s is missing",
                              (int)r.name_length, r.name);
    }
    return CONV_OK;
}

/* A node's state in the depth-first topological sort, whose stack is the `caller` links. */
typedef struct visit {
    enum { UNSEEN, OPEN, SORTED } state;
    ptrdiff_t next_input;
    convi_node *caller;
} visit;

static conv_status sort_from(convi_node *node, visit *visits, convi_node ***next)
{
    while (node && visits[node->index].state != SORTED) {
        visit *v = &visits[node->index];
        v->state = OPEN;
        if (v->next_input == node->input_count) {
            v->state = SORTED;
            *(*next)++ = node;
            node = v->caller;
            continue;
        }
        const convi_value *input = node->inputs[v->next_input++];
        if (!input || !input->node || visits[input->node->index].state == SORTED)
            continue;
        if (visits[input->node->index].state == OPEN)
            return convi_node_error(
                node,
                convi_fail(CONV_ERR_ARGUMENT, "it is part of a cycle, through '%s'", input->name));
        visits[input->node->index].caller = node;
        node = input->node;
    }
    return CONV_OK;
}

static conv_status sort_nodes(convi_graph *graph, convi_node **order)
{
    visit *visits = convi_allocate_zeroed(graph->ctx, graph->nodes.count, sizeof *visits);
    conv_status status = visits ? CONV_OK : CONV_ERR_MEMORY;
    for (ptrdiff_t i = 0; i < graph->nodes.count && status == CONV_OK; i++)
        status = sort_from(graph->nodes.items[i], visits, &order);
    convi_free(graph->ctx, visits);
    return status;
}

static conv_element element_of(const convi_value *value)
{
    return value ? value->element : CONVI_ELEMENT_UNDECLARED;
}

static conv_element common_element(const convi_node *node, ptrdiff_t first, ptrdiff_t end)
{
    conv_element element = CONVI_ELEMENT_UNDECLARED;
    for (ptrdiff_t i = first; i < convi_min(end, node->input_count); i++) {
        if (i > first && element_of(node->inputs[i]) != element)
            return CONVI_ELEMENT_UNDECLARED;
        element = element_of(node->inputs[i]);
    }
    return element;
}

/* Runs before the node's inputs and attributes have been checked. */
static conv_element infer_element(const convi_node *node)
{
    const conv_element first = common_element(node, 0, 1);
    const conv_attribute *to = convi_node_attribute(node, "to");
    switch (node->schema->typing) {
    case CONVI_AS_FIRST_INPUT:
        break;
    case CONVI_AS_ALL_INPUTS:
        return common_element(node, 0, node->input_count);
    case CONVI_AS_BRANCHES:
        return common_element(node, 1, node->input_count);
    case CONVI_AS_REAL:
        return convi_is_narrow_integer(first) ? CONV_ELEMENT_FLOAT : first;
    case CONVI_AS_DECLARED:
        return element_of(node->output_count > 0 ? node->outputs[0] : NULL);
    case CONVI_AS_CAST:
        return to && has_form(to, 'i') ? (conv_element)to->ints[0] : CONVI_ELEMENT_UNDECLARED;
    case CONVI_AS_BOOL:
        return CONV_ELEMENT_BOOL;
    case CONVI_AS_INT64:
        return CONV_ELEMENT_INT64;
    }
    return first;
}

static void find_operator(convi_node *node)
{
    node->schema = convi_operator_find(node->op);
    node->element = node->schema ? infer_element(node) : CONVI_ELEMENT_UNDECLARED;
    for (ptrdiff_t i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            node->outputs[i]->element = node->element;
}

static void mark_inputs(convi_node *node)
{
    /* Integers are computed only while planning. */
    bool is_static = convi_is_wide_integer(node->element);
    for (ptrdiff_t i = 0; i < node->output_count; i++)
        if (node->outputs[i]) {
            node->is_needed |= node->outputs[i]->is_needed;
            is_static |= node->outputs[i]->is_static;
        }
    is_static &= node->schema && !node->schema->reads_only_shapes;
    for (ptrdiff_t i = 0; i < node->input_count && node->is_needed; i++)
        if (node->inputs[i]) {
            node->inputs[i]->is_needed = true;
            node->inputs[i]->is_static |=
                is_static || (node->schema && i >= node->schema->data_inputs);
        }
}

conv_status conv_net_finish(conv_net *net)
{
    convi_graph *graph = convi_graph_of(net);
    conv_status status = convi_expect_unfinished(graph);
    if (status != CONV_OK)
        return status;
    convi_node **order =
        convi_zone_allocate_zeroed(&graph->zone, graph->nodes.count, sizeof *order);
    status = order ? sort_nodes(graph, order) : CONV_ERR_MEMORY;
    if (status != CONV_OK)
        return status;
    for (ptrdiff_t i = 0; i < graph->outputs.count; i++)
        convi_value_at(&graph->outputs, i)->is_needed = true;
    for (ptrdiff_t i = 0; i < graph->nodes.count; i++)
        find_operator(order[i]);
    for (ptrdiff_t i = graph->nodes.count; i-- > 0;)
        mark_inputs(order[i]);

    status = check_support(graph);
    if (status != CONV_OK)
        return status;
    for (ptrdiff_t i = 0; i < graph->nodes.count; i++)
        if ((status = check_node(order[i])) != CONV_OK)
            return convi_node_error(order[i], status);
    for (ptrdiff_t i = 0; i < graph->outputs.count; i++) {
        const convi_value *output = graph->outputs.items[i];
        if (output->source == CONVI_SOURCE_UNDEFINED)
            return convi_fail(CONV_ERR_ARGUMENT, "nothing makes the output '%s'", output->name);
    }
    if (graph->outputs.count == 0)
        return convi_fail(CONV_ERR_ARGUMENT, "the net has no output");
    graph->order = order;
    return CONV_OK;
}

conv_status conv_net_declare_element(conv_net *net, const char *name, conv_element element)
{
    convi_value *value;
    const conv_status status = convi_graph_value(convi_graph_of(net), name, &value);
    if (status != CONV_OK)
        return status;
    const convi_operator *schema = value->node ? convi_operator_find(value->node->op) : NULL;
    if (value->source != CONVI_SOURCE_INPUT && value->source != CONVI_SOURCE_CONSTANT &&
        !(schema && schema->typing == CONVI_AS_DECLARED))
        return convi_fail(CONV_ERR_ARGUMENT, "the net has no input or constant '%s'", name);
    if (!convi_is_element(element))
        return convi_fail(CONV_ERR_ARGUMENT, "'%s' cannot be declared of ONNX's type number %d",
                          name, (int)element);
    value->element = element;
    return CONV_OK;
}
