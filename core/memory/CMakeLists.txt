conv_library_part(
    conv_memory address.c buffer.c copy.c packed.c scratch.c slot.c staging.c stream.c
    strided.c strips.c)
