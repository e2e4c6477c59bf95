// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Defines the tracepoints that trace.h declares. */
#define CREATE_TRACE_POINTS
#include "trace.h"
