/*
 * Replaces libFuzzer's main(): runs the target once on each named file, and on each file in a named
 * folder. Arguments that begin with `-` are libFuzzer's, and are ignored.
 */
#include "fuzz.h"

#include <ftw.h>

static int replayed;

static int replay(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)place;
    if (kind == FTW_D)
        return 0;
    FUZZ_REQUIRE(kind == FTW_F);
    fprintf(stderr, "%s\n", path);

    /* Of the exact size, so that a sanitizer sees a read past the end. */
    const size_t size = (size_t)status->st_size;
    uint8_t *data = malloc(size ? size : 1);
    FILE *file = fopen(path, "rb");
    FUZZ_REQUIRE(data && file && fread(data, 1, size, file) == size);
    fclose(file);
    LLVMFuzzerTestOneInput(data, size);
    free(data);
    replayed++;
    return 0;
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        if (argv[i][0] != '-' && nftw(argv[i], replay, 8, 0) != 0) {
            perror(argv[i]);
            return 1;
        }
    }
    printf("%d inputs replayed\n", replayed);
    return replayed == 0;
}
