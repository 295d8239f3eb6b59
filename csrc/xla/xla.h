// api.h with what it needs.
#ifndef ENVSCALE_XLA_H
#define ENVSCALE_XLA_H

#include "envscale/family.h"

#include "pool/api.h"
#include "xla/api.h"

#endif
