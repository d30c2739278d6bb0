/* The benchmark's workload tables, as people type or export them. */
#include "bench/src/operation.h"
#include "command.h"

#include <stdlib.h>
#include <string.h>

#define TITLES "name,family,op,n_cpu,n_gpu,c,h,w,k,kh,kw,stride,pad,dilation,groups"

/* These stand in for the rest of the benchmark. */
const char builtin_workloads[] = "";

const operation *operation_find(const char *name)
{
    static const operation only = {.name = "conv", .kind = OP_FILTER_BANK};

    failure_set("'%s' is not an op", name);
    return strcmp(name, only.name) == 0 ? &only : NULL;
}

TEST(workloads_in_every_syntax)
{
    static const char *const variants[] = {
        TITLES ",border\nedges,image,conv,1,8,3,1080,1920,2,5,7,1,4,1,1,wrap\n",
        "My layers\r\n\r\nName;Family;Op;N CPU;N-GPU;C;H;W;K;KH;KW;Stride;Pad;Dilation;Groups;"
        "Remarks;Border\r\nedges;image;conv;1;8;3;1080;1920;2;5;7;1;4;1;1;\"a; b\";Wrap\r\n",
        "," TITLES ",border\n0,edges,image,conv,1.0,8.00,3,1.08E+03,1920,2,5,7,1,4,1,1,wrap\n",
    };

    for (int i = 0; i < COUNT_OF(variants); i++) {
        workload_list list = {0};
        write_text("table.csv", variants[i]);
        test_note("%s", variants[i]);
        if (CHECK(workloads_read("table.csv", &list)) && CHECK_EQUAL(list.count, 1)) {
            const workload *w = list.rows;
            CHECK_TEXT(w->name, "edges");
            CHECK(w->n_cpu == 1 && w->n_gpu == 8 && w->c == 3 && w->k == 2);
            CHECK(w->out_h == 1084 && w->out_w == 1922 && w->border == CONV_BORDER_WRAP);
        }
        free(list.rows);
    }
}

TEST(workloads_that_are_wrong_or_ambiguous)
{
    static const char *const cases[][2] = {
        {TITLES "\na,b,conv,1,1,1,1.000,9,1,3,3,1,1,1,1", "line 2: h is '1.000'"},
        {TITLES "\na,b,conv,1,1,1,9,9,1,3,3,1,0.5,1,1", "line 2: pad is '0.5'"},
        {TITLES "\na,b,conv,1,1,1,9,9,1,3,3,1,nan,1,1", "line 2: pad is 'nan'"},
        {TITLES ",boarder\na,b,conv,1,1,1,9,9,1,3,3,1,1,1,1,wrap", "title is 'boarder'"},
        {"Layers\n" TITLES, "at least one row"},
    };

    for (int i = 0; i < COUNT_OF(cases); i++) {
        workload_list list = {0};
        write_text("table.csv", cases[i][0]);
        if (workloads_read("table.csv", &list) || !strstr(failure_reason(), cases[i][1]))
            FAIL("expected \"%s\", but got \"%s\"", cases[i][1], failure_reason());
        free(list.rows);
    }
}
