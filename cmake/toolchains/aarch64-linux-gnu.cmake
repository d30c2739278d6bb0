# 64-bit ARM Linux, with Debian's gcc-aarch64-linux-gnu. Tests run under qemu-user.

set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(conv_triplet aarch64-linux-gnu)
set(conv_qemu qemu-aarch64)
include("${CMAKE_CURRENT_LIST_DIR}/debian-cross.cmake")
