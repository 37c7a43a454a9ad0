// Measurements and noise along one trajectory: each jump weighs its Kraus operators on the state, and applies one.
//
// As in observables.h, a state is one real array whose lowest index bit tells the real from the imaginary part.
// Entries that are zero cost nothing, so a projector takes one reading pass and one writing pass.
#pragma once
#include <math.h>

#include "small_matrix.h"
#include "threads.h"
#include "tile.h"

class JumpRunner {
 public:
  JumpRunner(const Jump& jump, int qubits, const Real* entries)
      : jump_(jump),
        side_(jump.second_mask ? 4 : 2),
        entries_(entries + 2 * jump.slot),
        high_((jump.first_mask | jump.second_mask) & -LANES),
        rest_(((2L << qubits) - LANES) & ~high_),
        vectors_(1L << __builtin_popcountl(rest_)),
        parts_(parts_for((vectors_ + LEAST_VECTORS - 1) / LEAST_VECTORS)) {}

  // Also gives the number of the operator that the random number picks, and the factor that normalizes its result.
  void run(const Real* state, Real draw, Real* result, Real& pick, Real& scale) const {
    const Matrix density = reduced_density(state);
    double bound = 0;
    int votes = 0;  // by signs, which is how TensorCircuit settles a tie
    for (int k = 0; k + 1 < jump_.operators; k++) {
      bound += density.overlap(effect(k)).re;
      votes += 1 + (draw > Real(bound)) - (draw < Real(bound));
    }
    const double weight = density.overlap(effect(votes / 2)).re;
    pick = votes / 2, scale = weight > 0 ? 1 / sqrt(weight) : 1;
    const Matrix chosen = Matrix{}.add({scale, 0}, kraus(votes / 2));
    pool.for_each(parts_, [&](long part) { apply(chosen, state, result, part); });
  }

 private:
  static constexpr long LEAST_VECTORS = 1 << 12;  // fewer are not worth a thread

  const Jump& jump_;
  const int side_;
  const Real* const entries_;
  const long high_, rest_;  // the index bits of whole vectors: those of the jump's qubits, and the others
  const long vectors_, parts_;

  int row_of(long index) const {
    const int first = (index & jump_.first_mask) != 0;
    return side_ == 2 ? first : 2 * first + ((index & jump_.second_mask) != 0);
  }

  long index_of(int row) const {
    return side_ == 2 ? row * jump_.first_mask : (row >> 1) * jump_.first_mask + (row & 1) * jump_.second_mask;
  }

  Matrix kraus(int number) const {
    Matrix matrix = {};
    const Real* entry = entries_ + 2 * side_ * side_ * number;
    for (int k = 0; k < side_ * side_; k++)
      matrix.re[k / side_][k % side_] = entry[2 * k], matrix.im[k / side_][k % side_] = entry[2 * k + 1];
    return matrix;
  }

  Matrix effect(int number) const { return kraus(number).adjoint() * kraus(number); }

  // Reads number j ^ flip in the place of number j.
  struct Flipped {
    long high = 0;
    LaneIndices lanes = {};

    Flipped() = default;
    explicit Flipped(long flip) : high(flip & -LANES) {
      for (int lane = 0; lane < LANES; lane++) lanes[lane] = lane ^ (flip & (LANES - 1));
    }
    INLINE Vector of(const Real* state, long index) const { return permuted(load(state + (index ^ high)), lanes); }
  };

  template <class Visit>
  INLINE void for_each_vector(long corner, long part, Visit visit) const {
    const long count = vectors_ / parts_, rest = rest_;
    for (long k = 0, index = deposited(part * count, rest); k < count; k++, index = next_within(index, rest))
      visit(index | corner);
  }

  // Adds state[row] * conj(state[row ^ flip]) to the entries of the density matrix.
  KERNEL void correlate(const Real* state, int flip, long part, Matrix& density) const {
    const Flipped same(index_of(flip)), crossed(index_of(flip) | 1);
    long corner = 0;
    do {
      Vector real = {}, imaginary = {};
      for_each_vector(corner, part, [&](long index) {
        const Vector own = load(state + index);
        real += own * same.of(state, index);
        if (flip) imaginary += own * crossed.of(state, index);
      });
      for (int lane = 0; lane < LANES; lane++) {
        const int row = row_of(corner | lane);
        density.re[row][row ^ flip] += real[lane];
        density.im[row][row ^ flip] += lane & 1 ? imaginary[lane] : -imaginary[lane];
      }
    } while ((corner = next_within(corner, high_)));
  }

  // Only the entries that some operator's probability depends on.
  Matrix reduced_density(const Real* state) const {
    bool is_needed[4] = {};
    for (int k = 0; k < jump_.operators; k++) {
      const Matrix own = effect(k);
      for (int row = 0; row < side_; row++)
        for (int column = 0; column < side_; column++)
          is_needed[row ^ column] |= own.re[row][column] != 0 || own.im[row][column] != 0;
    }
    Matrix sums[MOST_PARTS];
    pool.for_each(parts_, [&](long part) {
      sums[part] = Matrix{};
      for (int flip = 0; flip < side_; flip++)
        if (is_needed[flip]) correlate(state, flip, part, sums[part]);
    });
    for (long part = 1; part < parts_; part++) sums[0].add({1, 0}, sums[part]);
    return sums[0];
  }

  KERNEL void apply(const Matrix& matrix, const Real* state, Real* result, long part) const {
    long corner = 0;
    do {
      Vector weights[8];
      Flipped sources[8];
      int terms = 0;
      for (int term = 0; term < 2 * side_; term++) {
        const int flip = term / 2;
        bool is_used = false;
        for (int lane = 0; lane < LANES; lane++) {
          const int row = row_of(corner | lane);
          const double imaginary = matrix.im[row][row ^ flip];
          weights[terms][lane] = term % 2 == 0 ? matrix.re[row][row ^ flip] : lane & 1 ? imaginary : -imaginary;
          is_used |= weights[terms][lane] != 0;
        }
        if (is_used) sources[terms++] = Flipped(index_of(flip) | term % 2);
      }
      for_each_vector(corner, part, [&](long index) {
        Vector sum = {};
        for (int term = 0; term < terms; term++) sum += weights[term] * sources[term].of(state, index);
        store(result + index, sum);
      });
    } while ((corner = next_within(corner, high_)));
  }
};
