// Rotations about X or Y on up to three qubits in one pass.
//
// Each is a real rotation of pairs of numbers: about Y, of two real or two imaginary parts; about X, of one of each.
// It is applied as [[1, -tan], [tan, 1]], which is one multiply-add a number, and all cosines follow as one factor.
#pragma once
#include <math.h>

#include "tile.h"

template <int count, int x_rotations>
class Rotations {
 public:
  KERNEL static void forward(const Pass& pass, const Tile& tile) {
    const Rotations rotations(pass, tile, 1);
    char* const state = tile.state;
    for_each_address(pass.steps, tile.origin, [&](long address) {
      UNROLL for (int half = 0; half < 2; half++) rotations.apply(state, address, half);
    });
  }

  // Adds the gradients of the angles, and undoes the rotations on the state and on its cotangent.
  KERNEL static void backward(const Pass& pass, const Tile& tile) {
    const Rotations rotations(pass, tile, -1);
    char *const state = tile.state, *const cotangent = tile.cotangent;
    Vector sums[count][2] = {};
    for_each_address(pass.steps, tile.origin, [&](long address) {
      UNROLL for (int half = 0; half < 2; half++) {
        Vector values[CORNERS], weights[CORNERS];
        UNROLL for (int k = 0; k < CORNERS; k++) {
          values[k] = rotations.at(state, address, half, k), weights[k] = rotations.at(cotangent, address, half, k);
        }
        UNROLL for (int k = 0; k < CORNERS; k++) UNROLL for (int g = 0; g < count; g++) {
          if (is_first(half, k, g)) sums[g][0] += weights[k] * values[k ^ 1 << g];
          else sums[g][1] += weights[k] * values[k ^ 1 << g];
        }
        rotations.rotate_and_store(values, state, address, half);
        rotations.rotate_and_store(weights, cotangent, address, half);
      }
    });
    for (int g = 0; g < count; g++) tile.gradient[pass.coefficient + 2 * g] += sum_of(sums[g][1] - sums[g][0]);
  }

 private:
  static constexpr int CORNERS = 1 << count;
  // Keeps the product of three tangents finite. It is far below the rounding error of a cosine.
  static constexpr Real LEAST_COSINE = sizeof(Real) == 4 ? 0x1p-28 : 0x1p-60;

  long corners_[CORNERS];
  Vector tangents_[count], cosines_;

  INLINE Rotations(const Pass& pass, const Tile& tile, Real direction) {
    Real cosines = 1;
    for (int g = 0; g < count; g++) {
      const Real* angle = tile.coefficients + pass.coefficient + 2 * g;
      const Real cosine = fabs(angle[0]) < LEAST_COSINE ? LEAST_COSINE : angle[0];
      tangents_[g] = Vector{} + direction * angle[1] / cosine;
      cosines *= cosine;
    }
    cosines_ = Vector{} + cosines;
    UNROLL for (int k = 0; k < CORNERS; k++) corners_[k] = pass.corners[k];
  }

  // The numbers of the corners fall into two halves that do not mix. The rotations about X come first.
  static constexpr bool is_imaginary(int half, int corner) { return half != is_odd(corner & ((1 << x_rotations) - 1)); }

  // Whether the number is the x of its pair (x, y) under rotation g.
  static constexpr bool is_first(int half, int corner, int g) {
    return g < x_rotations ? is_imaginary(half, corner) : !(corner >> g & 1);
  }

  INLINE Vector& at(char* blocks, long address, int half, int corner) const {
    Block& block = Tile::at(blocks, address ^ corners_[corner]);
    return is_imaginary(half, corner) ? block.im : block.re;
  }

  INLINE void rotate_and_store(Vector (&values)[CORNERS], char* blocks, long address, int half) const {
    UNROLL for (int g = 0; g < count; g++) UNROLL for (int k = 0; k < CORNERS; k++) {
      if (!is_first(half, k, g)) continue;
      const Vector x = values[k], y = values[k ^ 1 << g];
      values[k] = x - tangents_[g] * y, values[k ^ 1 << g] = y + tangents_[g] * x;
    }
    UNROLL for (int k = 0; k < CORNERS; k++) at(blocks, address, half, k) = cosines_ * values[k];
  }

  INLINE void apply(char* blocks, long address, int half) const {
    Vector values[CORNERS];
    UNROLL for (int k = 0; k < CORNERS; k++) values[k] = at(blocks, address, half, k);
    rotate_and_store(values, blocks, address, half);
  }
};

template <bool is_forward, int count = 1, int x_rotations = 0>
void run_rotations(const Pass& pass, const Tile& tile) {
  constexpr int MOST_ROTATIONS = 3;  // as in tile_passes.py
  using These = Rotations<count, x_rotations>;
  if (pass.corners.count == 1 << count && pass.x_rotations == x_rotations)
    is_forward ? These::forward(pass, tile) : These::backward(pass, tile);
  else if constexpr (x_rotations < count) run_rotations<is_forward, count, x_rotations + 1>(pass, tile);
  else if constexpr (count < MOST_ROTATIONS) run_rotations<is_forward, count + 1, 0>(pass, tile);
}
