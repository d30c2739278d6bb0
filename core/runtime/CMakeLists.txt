conv_library_part(conv_runtime
  address.c allocate.c array.c block.c buffer.c capture.c copy.c executor.c packed.c parallel.c
  scratch.c staged_op.c staging_buffer.c stream.c strided.c strips.c thread_pool.c)
