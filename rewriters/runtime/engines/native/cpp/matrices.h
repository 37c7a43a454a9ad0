// Dense gates on one to four qubits, with any controls.
#pragma once
#include "tile.h"

constexpr int LARGEST_SIDE = 16;

// Some groups of blocks that a matrix mixes, few enough to stay in the first cache for the steps of the way back.
struct Groups {
  static constexpr int MOST = 16;
  const int32_t* corners;
  int side, count;
  long addresses[MOST];
  Vector enabled;  // 1 in the lanes where the controls hold, else 0
};

template <class Visit>
INLINE void for_some_groups_at_a_time(const Pass& pass, const Tile& tile, Visit visit) {
  Groups groups{pass.corners.begin(), pass.corners.count, 0, {}, {}};
  for (int lane = 0; lane < LANES; lane++) groups.enabled[lane] = pass.lanes.holds(lane);
  const int at_a_time = pass.steps.count < __builtin_ctz(Groups::MOST) ? 1 << pass.steps.count : Groups::MOST;
  for_each_address(pass.steps, tile.origin ^ pass.address, [&](long address) {
    groups.addresses[groups.count++] = address;
    if (groups.count == at_a_time) visit(groups), groups.count = 0;
  });
}

INLINE void add_product(Block& sum, const Real* entry, const Block& block) {
  sum.re = sum.re + entry[0] * block.re - entry[1] * block.im;
  sum.im = sum.im + entry[0] * block.im + entry[1] * block.re;
}

// Adds weight * conj(value).
INLINE void add_outer_product(Block& sum, const Block& weight, const Block& value) {
  sum.re = sum.re + weight.re * value.re + weight.im * value.im;
  sum.im = sum.im + weight.im * value.re - weight.re * value.im;
}

// The usual sizes, unrolled. A matrix that keeps the parity of its qubits, as rxx and iswap do, is half zeros.
template <int side, bool keeps_parity>
struct SmallGate {
  static constexpr bool is_zero(int row, int column) { return keeps_parity && is_odd(row ^ column); }

  KERNEL static void apply(const Groups& groups, const Real* entries, char* blocks) {
    for (int index = 0; index < groups.count; index++) {
      const long address = groups.addresses[index];
      Block values[side], sums[side] = {};
      UNROLL for (int k = 0; k < side; k++) values[k] = Tile::at(blocks, address ^ groups.corners[k]);
      UNROLL for (int column = 0; column < side; column++) {
        UNROLL for (int row = 0; row < side; row++) {
          if (!is_zero(row, column)) add_product(sums[row], entries + 2 * (side * row + column), values[column]);
        }
      }
      UNROLL for (int k = 0; k < side; k++) Tile::at(blocks, address ^ groups.corners[k]) = sums[k];
    }
  }

  KERNEL static void add_gradient(const Groups& groups, const Tile& tile, Block* gradient) {
    // As many rows at once as the registers hold.
    constexpr int ROWS = VECTOR_BYTES == 64 ? 2 : 1;
    UNROLL for (int first = 0; first < side; first += ROWS) {
      Block sums[ROWS * side];
      UNROLL for (int k = 0; k < ROWS * side; k++) sums[k] = gradient[side * first + k];
      for (int index = 0; index < groups.count; index++) {
        const long address = groups.addresses[index];
        UNROLL for (int row = 0; row < ROWS; row++) UNROLL for (int column = 0; column < side; column++) {
          if (is_zero(first + row, column)) continue;
          add_outer_product(sums[side * row + column], Tile::at(tile.cotangent, address ^ groups.corners[first + row]),
                            Tile::at(tile.state, address ^ groups.corners[column]));
        }
      }
      UNROLL for (int k = 0; k < ROWS * side; k++) gradient[side * first + k] = sums[k];
    }
  }
};

// Any size, and controls in the lanes.
struct AnyGate {
  static void apply(const Groups& groups, const Real* entries, char* blocks) {
    const int side = groups.side;
    const auto is_enabled = groups.enabled != 0;
    for (int index = 0; index < groups.count; index++) {
      const long address = groups.addresses[index];
      Block values[LARGEST_SIDE];
      for (int k = 0; k < side; k++) values[k] = Tile::at(blocks, address ^ groups.corners[k]);
      for (int first = 0; first < side; first += 2) {
        Block sums[2] = {};
        for (int column = 0; column < side; column++)
          UNROLL for (int row = 0; row < 2; row++)
              add_product(sums[row], entries + 2 * (side * (first + row) + column), values[column]);
        UNROLL for (int row = 0; row < 2; row++) {
          Block& block = Tile::at(blocks, address ^ groups.corners[first + row]);
          block = {is_enabled ? sums[row].re : block.re, is_enabled ? sums[row].im : block.im};
        }
      }
    }
  }

  static void add_gradient(const Groups& groups, const Tile& tile, Block* gradient) {
    for (int index = 0; index < groups.count; index++) {
      const long address = groups.addresses[index];
      Block* sum = gradient;
      for (int row = 0; row < groups.side; row++) {
        const Block& all = Tile::at(tile.cotangent, address ^ groups.corners[row]);
        const Block weight = {all.re * groups.enabled, all.im * groups.enabled};
        for (int column = 0; column < groups.side; column++)
          add_outer_product(*sum++, weight, Tile::at(tile.state, address ^ groups.corners[column]));
      }
    }
  }
};

struct GateKernel {
  void (*apply)(const Groups&, const Real*, char*);
  void (*add_gradient)(const Groups&, const Tile&, Block*);

  template <class Gate>
  static GateKernel of() {
    return {Gate::apply, Gate::add_gradient};
  }

  static GateKernel of(const Pass& pass) {
    if (pass.lanes.mask || pass.corners.count > 4) return of<AnyGate>();
    if (pass.corners.count == 2) return of<SmallGate<2, false>>();
    return pass.kind == Pass::PARITY_MATRIX ? of<SmallGate<4, true>>() : of<SmallGate<4, false>>();
  }
};

inline void matrix_forward(const Pass& pass, const Tile& tile) {
  const GateKernel kernel = GateKernel::of(pass);
  const Real* entries = tile.coefficients + pass.coefficient;
  for_some_groups_at_a_time(pass, tile, [&](const Groups& groups) { kernel.apply(groups, entries, tile.state); });
}

// A unitary gate is undone on the state. For any other, the tile must hold the state from before the gate.
inline void matrix_backward(const Pass& pass, const Tile& tile) {
  const GateKernel kernel = GateKernel::of(pass);
  const int side = pass.corners.count;
  const Real* entries = tile.coefficients + pass.coefficient;
  Real adjoint[2 * LARGEST_SIDE * LARGEST_SIDE];
  Block gradient[LARGEST_SIDE * LARGEST_SIDE];
  for (int row = 0, k = 0; row < side; row++) {
    for (int column = 0; column < side; column++, k++) {
      adjoint[2 * k] = entries[2 * (side * column + row)], adjoint[2 * k + 1] = -entries[2 * (side * column + row) + 1];
      gradient[k] = Block();
    }
  }
  for_some_groups_at_a_time(pass, tile, [&](const Groups& groups) {
    if (pass.is_unitary) kernel.apply(groups, adjoint, tile.state);
    if (pass.is_variable) kernel.add_gradient(groups, tile, gradient);
    kernel.apply(groups, adjoint, tile.cotangent);
  });
  for (int k = 0; pass.is_variable && k < side * side; k++) {
    tile.gradient[pass.coefficient + 2 * k] += sum_of(gradient[k].re);
    tile.gradient[pass.coefficient + 2 * k + 1] += sum_of(gradient[k].im);
  }
}
