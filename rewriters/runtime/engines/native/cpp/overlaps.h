// The overlaps of all rows of a matrix W, which is W W^+. For a reshaped state, that is a reduced density matrix.
#pragma once
#include "simd.h"
#include "threads.h"

struct ExchangeParts {
  static constexpr int source(int lane) { return lane ^ 1; }
};

// Rows are taken in squares of SIDE x SIDE, and only those below the diagonal, since the result is Hermitian.
// `reals`, the length of a row, is a multiple of LANES.
class Overlaps {
 public:
  Overlaps(long rows, long reals, const Real* matrix, Real* result)
      : rows_(rows), reals_(reals), matrix_(matrix), result_(result) {}

  void compute() const {
    constexpr long LEAST_PRODUCTS = 1 << 23;  // fewer are not worth a thread
    const long bands = (rows_ + SIDE - 1) / SIDE, parts = rows_ * rows_ * reals_ < LEAST_PRODUCTS ? 1 : bands;
    pool.for_each(parts, [&](long part) {
      for (long band = part; band < bands; band += parts)
        for (long other = 0; other <= band; other++) square(SIDE * band, SIDE * other);
    });
  }

 private:
  static constexpr int SIDE = VECTOR_BYTES == 64 ? 3 : 2;  // so that the sums stay in registers
  const long rows_, reals_;
  const Real* const matrix_;
  Real* const result_;

  const Real* row(long index) const { return matrix_ + reals_ * (index < rows_ ? index : rows_ - 1); }

  KERNEL void square(long top, long left) const {
    Vector real[SIDE][SIDE] = {}, imaginary[SIDE][SIDE] = {};
    for (long k = 0; k < reals_; k += LANES) {
      UNROLL for (int i = 0; i < SIDE; i++) {
        const Vector own = load(row(top + i) + k), exchanged = shuffled<ExchangeParts>(own, own);
        UNROLL for (int j = 0; j < SIDE; j++) {
          const Vector other = load(row(left + j) + k);
          real[i][j] += own * other, imaginary[i][j] += exchanged * other;
        }
      }
    }
    for (long i = top; i < top + SIDE && i < rows_; i++) {
      for (long j = left; j < left + SIDE && j <= i; j++) {
        Real *const own = result_ + 2 * (i * rows_ + j), *const mirror = result_ + 2 * (j * rows_ + i);
        own[0] = mirror[0] = sum_of(real[i - top][j - left]);
        own[1] = sum_of(imaginary[i - top][j - left] * LANE_SIGNS.of[1]), mirror[1] = i == j ? 0 : -own[1];
      }
    }
  }
};
