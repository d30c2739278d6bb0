conv_library_part(conv_memory
  address.c array.c block.c buffer.c capture.c copy.c packed.c scratch.c slot.c staging.c stream.c
  strided.c strips.c)
conv_keep_small(
  COLD block.c buffer.c capture.c copy.c packed.c scratch.c slot.c staging.c stream.c strips.c
  PLAIN address.c array.c strided.c)
