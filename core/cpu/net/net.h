/* The CPU's side of net/seam.h. Its operations take any context, so planning can use them too. */
#ifndef CONVI_CPU_NET_H
#define CONVI_CPU_NET_H

#include "net/seam.h"

extern const convi_net_device convi_cpu_net;

#endif
