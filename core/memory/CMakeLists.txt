conv_library_part(conv_memory
  address.c buffer.c copy.c packed.c scratch.c slot.c staging.c stream.c strided.c strips.c)
conv_keep_small(
  COLD buffer.c copy.c packed.c scratch.c slot.c staging.c stream.c strips.c
  PLAIN address.c strided.c)
