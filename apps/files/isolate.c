/* Forks a child that decodes an image, and receives the result through a pipe. */
#include "files/isolate.h"

#include "files/failure.h"
#include "files/parts.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* The child sends this, then the samples, then each part of the metadata. */
typedef struct decoder_reply {
    bool ok;
    char reason[512];
    image decoded; /* Its pointers mean nothing to the parent. */
} decoder_reply;

static _Noreturn void run_child(file_decoder *decode, const input *file,
                                const read_options *options, int descriptor)
{
    static const int faults[] = {SIGSEGV, SIGFPE, SIGABRT, SIGILL};
    FILE *to = fdopen(descriptor, "wb");
    decoder_reply reply = {0};
    const image *decoded = &reply.decoded;

    /* The parent reports a crash, so the child leaves no message and no core file. */
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        signal(faults[i], SIG_DFL);
    prctl(PR_SET_DUMPABLE, 0);
    if (descriptor != STDERR_FILENO)
        close(STDERR_FILENO);
    if (!to)
        _exit(1);
    reply.ok = decode(file, options, &reply.decoded);
    snprintf(reply.reason, sizeof reply.reason, "%s", failure_reason());
    fwrite(&reply, sizeof reply, 1, to);
    if (reply.ok)
        fwrite(decoded->view.data, 1, view_bytes(&decoded->view), to);
    for (metadata_part part = 0; reply.ok && part < PART_COUNT; part++)
        if (part_data(decoded, part))
            fwrite(part_data(decoded, part), 1, decoded->meta.parts[part].size, to);
    _exit(fflush(to) != 0);
}

static bool receive(FILE *from, void *to, size_t size)
{
    return fread(to, 1, size, from) == size ||
           FAIL("the file is damaged: the process that decoded it crashed");
}

static bool receive_image(FILE *from, const read_options *options, image *out)
{
    decoder_reply reply;
    const image *decoded = &reply.decoded;

    if (!receive(from, &reply, sizeof reply))
        return false;
    if (!reply.ok)
        return FAIL("%.*s", (int)sizeof reply.reason - 1, reply.reason);
    *out = (image){.axes = decoded->axes, .has_alpha = decoded->has_alpha, .meta = decoded->meta};
    memset(out->meta.parts, 0, sizeof out->meta.parts);
    memcpy(out->warning, decoded->warning, sizeof out->warning - 1);
    bool ok = image_allocate(out, decoded->view.type, decoded->view.size, options->max_pixels) &&
              receive(from, out->view.data, view_bytes(&out->view));
    for (metadata_part part = 0; ok && part < PART_COUNT; part++) {
        const size_t size = decoded->meta.parts[part].size;
        void *bytes = size ? malloc(size) : NULL;
        ok = size == 0 || (bytes ? receive(from, bytes, size) : FAIL("no memory for metadata"));
        if (ok)
            part_set(out, part, bytes, size);
        free(bytes);
    }
    return ok;
}

bool decode_in_child(file_decoder *decode, const input *file, const read_options *options,
                     image *out)
{
    int ends[2];

    if (pipe(ends) != 0)
        return FAIL("%s", strerror(errno));
    const pid_t child = fork();
    if (child == 0) {
        close(ends[0]);
        run_child(decode, file, options, ends[1]);
    }
    FILE *from = child > 0 ? fdopen(ends[0], "rb") : NULL;
    bool ok = from || FAIL("cannot start a process to decode it: %s", strerror(errno));
    close(ends[1]);
    ok = ok && receive_image(from, options, out);
    if (from)
        fclose(from);
    else
        close(ends[0]);
    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    return ok;
}
