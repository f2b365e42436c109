// The inner loops of the normalization kernels, built for each instruction set.
#pragma once

#include <cstdint>

#include "base/dtype.h"

namespace foothill::cpu {

// Dense rows that start `stride` elements apart.
struct Slab {
  int64_t rows;
  int64_t stride;
  int64_t columns;
};

// Of the deviations d = x - center: sum(d), and sum(d * d). For a gradient g: sum(g), and sum(g * d).
struct Sums {
  double plain = 0;
  double weighted = 0;

  void operator+=(const Sums& other) {
    plain += other.plain;
    weighted += other.weighted;
  }
};

// dx = g * scale + (x - mean) * slope + offset.
struct GradTerms {
  float mean;
  float scale;
  float slope;
  float offset;
};

// One row of a layer norm's backward pass, where g = dy * weight.
struct GradRow {
  const void* dy;
  const void* x;
  const float* weight;
  int64_t columns;
  float mean;
  float rstd;
  float* dweight;  // the row's share is added to these two
  float* dbias;
};

// Untyped pointers are to elements of the loops' dtype. Sums are carried in floats, so keep them short.
struct NormLoops {
  Sums (*deviations)(const void* x, Slab slab, float center);

  void (*normalize_row)(void* y, const void* x, int64_t columns, float mean, float rstd, const float* weight,
                        const float* bias);
  Sums (*row_grad_sums)(const GradRow& row);
  // Writes dx for `row` and takes the sums of `next` in one loop, so that reading memory, writing it and
  // arithmetic overlap. A streamed result goes around the cache, if it is aligned.
  Sums (*row_grad)(void* dx, const GradRow& row, GradTerms terms, const GradRow& next, bool streams);

  void (*normalize_slab)(void* y, const void* x, Slab slab, float mean, float scale, float bias);
  Sums (*slab_grad_sums)(const void* dy, const void* x, Slab slab, float mean);
  void (*slab_grad)(void* dx, const void* dy, const void* x, Slab slab, GradTerms terms);
};

// For f32, f16 or bf16.
NormLoops norm_loops(DType dtype);

// Makes this thread's streamed results visible to the others.
void finish_streaming();

}  // namespace foothill::cpu
