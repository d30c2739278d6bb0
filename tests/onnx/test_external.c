/* Models in files, and their data in others. */
#include "fixtures.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* ROOT/models holds the model. Weights lie in it, below it, and beside it. */
static char root[512];

static const char *in_root(const char *name)
{
    static char paths[2][1024];
    static int current;
    current = !current;
    snprintf(paths[current], sizeof *paths, "%s/%s", root, name);
    return paths[current];
}

static void write_weights(const char *name)
{
    FILE *file = fopen(in_root(name), "wb");
    REQUIRE(file && fwrite("pad\0\0\x80\x3F\0\0\x20\xC1", 11, 1, file) == 1 && fclose(file) == 0);
}

static void make_folders(void)
{
    const char *parent = getenv("TMPDIR");
    snprintf(root, sizeof root, "%s/conv-test-XXXXXX", parent && *parent == '/' ? parent : "/tmp");
    REQUIRE(mkdtemp(root));
    REQUIRE(mkdir(in_root("models"), 0700) == 0 && mkdir(in_root("models/a..b"), 0700) == 0 &&
            mkdir(in_root("models2"), 0700) == 0);
    write_weights("models/w.bin");
    write_weights("models/a..b/w.bin");
    write_weights("models2/w.bin");
    REQUIRE(symlink("a..b/w.bin", in_root("models/near")) == 0 &&
            symlink("../models2/w.bin", in_root("models/far")) == 0 &&
            symlink("../models2", in_root("models/beside")) == 0 &&
            symlink("models", in_root("alias")) == 0 && mkfifo(in_root("models/pipe"), 0600) == 0);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_folders(void)
{
    CHECK(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
}

static writer *filter_with_data_at(const char *location, const char *offset, const char *length)
{
    writer *w = small_filter();
    w->graph.initializers[0]->n_floats = 0;
    writer_external(w, w->graph.initializers[0], location, offset, length);
    return w;
}

static void check_weights(conv_net *net)
{
    const conv_tensor input = conv_tensor_planar((float[]){30, 1, 0}, CONV_F32, 1, 1, 1, 3);
    const conv_tensor expected = conv_tensor_planar((float[]){20, 1}, CONV_F32, 1, 1, 1, 2);
    net_results results;
    if (CHECK_OK(run_net(net, &input, 1, &results)))
        check_close(&results.views[0], &expected, 0, 0);
    results_free(&results);
}

/* The model is loaded through a link to its folder. It loads if there are no `words`. */
static void try_data_at(const char *location, const char *offset, const char *length,
                        const char *words)
{
    test_note("location %s", location ? location : "(none)");
    writer *w = filter_with_data_at(location, offset, length);
    REQUIRE(writer_save(w, in_root("models/m.onnx")));
    writer_destroy(w);
    conv_context *ctx = test_context(1);
    conv_net *net;
    const conv_status status = conv_onnx_load(ctx, in_root("alias/m.onnx"), NULL, &net);
    if (words) {
        CHECK_ERROR(status, CONV_ERR_ARGUMENT, "alias/m.onnx: 'w'");
        CHECK_ERROR(status, CONV_ERR_ARGUMENT, words);
    } else if (CHECK_OK(status)) {
        check_weights(net);
    }
    conv_net_destroy(net);
    conv_context_destroy(ctx);
}

TEST(reader_confines_external_data_to_the_folder)
{
    make_folders();
    try_data_at("w.bin", "3", "8", NULL);
    try_data_at("./a..b/w.bin", "3", NULL, NULL);
    try_data_at("near", "3", NULL, NULL);
    try_data_at("../models2/w.bin", "3", NULL, "inside folder");
    try_data_at("a..b/../../models2/w.bin", "3", NULL, "inside folder");
    try_data_at(in_root("models2/w.bin"), "3", NULL, "inside folder");
    try_data_at("far", "3", NULL, "link outside");
    try_data_at("beside/w.bin", "3", NULL, "link outside");
    remove_folders();
}

TEST(reader_refuses_external_data_that_is_not_there)
{
    make_folders();
    try_data_at(NULL, "3", NULL, "location");
    try_data_at("absent.bin", NULL, NULL, "absent.bin No such");
    try_data_at("pipe", NULL, NULL, "regular");
    try_data_at("a..b", NULL, NULL, "directory");
    try_data_at("w.bin", "4", NULL, "w.bin truncated 11");
    try_data_at("w.bin", "18446744073709551615", NULL, "truncated");
    try_data_at("w.bin", "-3", NULL, "offset '-3'");
    try_data_at("w.bin", "3", "4", "8 length 4");
    remove_folders();
}

TEST(reader_takes_external_data_for_memory_only_from_a_given_folder)
{
    make_folders();
    conv_context *ctx = test_context(1);
    writer *w = filter_with_data_at("w.bin", "3", NULL);
    ProtobufCBinaryData bytes = writer_pack(w);
    conv_onnx_options options = CONV_ONNX_OPTIONS_INIT;
    conv_net *net;
    CHECK_ERROR(conv_onnx_load_memory(ctx, bytes.data, bytes.len, &options, &net),
                CONV_ERR_ARGUMENT, "w.bin folder");
    options.folder = in_root("models");
    REQUIRE_OK(conv_onnx_load_memory(ctx, bytes.data, bytes.len, &options, &net));
    check_weights(net);
    conv_net_destroy(net);

    /* Each fits the limit, and so does the file that they share. */
    REQUIRE(truncate(in_root("models/w.bin"), 40000) == 0);
    writer_external(w, writer_tensor(w, "a", CONVI__ELEMENT__FLOAT, "10000"), "w.bin", NULL, NULL);
    writer_external(w, writer_tensor(w, "b", CONVI__ELEMENT__FLOAT, "10000"), "w.bin", NULL, NULL);
    bytes = writer_pack(w);
    options.max_bytes = 60000;
    CHECK_ERROR(conv_onnx_load_memory(ctx, bytes.data, bytes.len, &options, &net), CONV_ERR_LIMIT,
                "'b' 60000");
    writer_destroy(w);
    conv_context_destroy(ctx);
    remove_folders();
}

TEST(reader_names_a_file_that_it_cannot_read)
{
    make_folders();
    conv_context *ctx = test_context(1);
    conv_net *net;
    CHECK_ERROR(conv_onnx_load(ctx, in_root("no.onnx"), NULL, &net), CONV_ERR_ARGUMENT,
                "no.onnx: No such");
    CHECK_ERROR(conv_onnx_load(ctx, in_root("models"), NULL, &net), CONV_ERR_ARGUMENT,
                "models: directory");
    CHECK_ERROR(conv_onnx_load(ctx, in_root("models/pipe"), NULL, &net), CONV_ERR_ARGUMENT,
                "pipe: regular");
    CHECK_ERROR(conv_onnx_load(ctx, in_root("models/w.bin"), NULL, &net), CONV_ERR_ARGUMENT,
                "w.bin: not ONNX");
    conv_context_destroy(ctx);
    remove_folders();
}
