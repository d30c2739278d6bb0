/* The CPU behind the device interface. */
#ifndef CONVI_CPU_DEVICE_H
#define CONVI_CPU_DEVICE_H

#include "backend/device.h"

extern const convi_device convi_cpu_device;

#endif
