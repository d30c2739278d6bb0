/* The files of a model. Error messages do not name the file; the caller adds that. */
#ifndef CONVI_ONNX_FILE_H
#define CONVI_ONNX_FILE_H

#include <conv/status.h>

#include <stddef.h>
#include <stdint.h>

typedef struct convi_file {
    int descriptor;
    uint64_t size;
} convi_file;

/* Opens a regular file. Close it even after a failure. */
conv_status convi_file_open(const char *path, convi_file *file);

/* Opens a relative path, which must resolve to a file inside the folder. */
conv_status convi_file_open_within(const char *folder, const char *path, convi_file *file);

conv_status convi_file_read(const convi_file *file, uint64_t offset, size_t bytes, void *to);

void convi_file_close(const convi_file *file);

#endif
