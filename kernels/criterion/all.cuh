// Generated from the list of criteria by scripts/renew-kernels.
#pragma once
#include "neutral.cuh"
#include "entropic.cuh"
#include "eeu.cuh"
#include "etd.cuh"
#include "sitd.cuh"
