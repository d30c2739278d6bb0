# ARMv7 Linux, with Debian's gcc-arm-linux-gnueabihf. Tests run under qemu-user.

set(CMAKE_SYSTEM_PROCESSOR armv7l)
set(conv_triplet arm-linux-gnueabihf)
set(conv_qemu qemu-arm)
include("${CMAKE_CURRENT_LIST_DIR}/debian-cross.cmake")
