# What the toolchain files share. They set conv_triplet and conv_qemu, and then include this.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_C_COMPILER ${conv_triplet}-gcc)
find_program(CMAKE_CXX_COMPILER ${conv_triplet}-g++) # Optional.
set(CMAKE_CROSSCOMPILING_EMULATOR ${conv_qemu} -L /usr/${conv_triplet})

# Libraries come from the target's tree, never from the host's.
list(APPEND CMAKE_FIND_ROOT_PATH /usr/${conv_triplet})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(ENV{PKG_CONFIG_LIBDIR} /usr/lib/${conv_triplet}/pkgconfig)
