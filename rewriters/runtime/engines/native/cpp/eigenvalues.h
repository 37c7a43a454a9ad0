// The eigenvalues of a Hermitian matrix, which entropies need. JAX would compute the eigenvectors too.
//
// Householder reflections make the matrix tridiagonal, from its last row up, and QL iterations then diagonalize it.
#pragma once
#include <math.h>
#include <string.h>

#include "simd.h"
#include "workspace.h"

class Eigenvalues {
 public:
  explicit Eigenvalues(long size)
      : size_(size),
        stride_((size + LANES - 1) / LANES),
        memory_(Workspace::STATES, sizeof(Block) * stride_ * (size + 2) + 2 * sizeof(double) * size) {}

  // Of (matrix + its adjoint) / 2, in ascending order. Returns false if memory has run out.
  bool compute(const Real* matrix, Real* values) const {
    if (!memory_.as<Block>()) return false;
    memset(memory_.as<Block>(), 0, sizeof(Block) * stride_ * size_);
    for (long i = 0; i < size_; i++) {
      for (long j = 0; j < size_; j++) {
        const Real *own = matrix + 2 * (i * size_ + j), *mirror = matrix + 2 * (j * size_ + i);
        re(row(i), j) = (own[0] + mirror[0]) / 2, im(row(i), j) = (own[1] - mirror[1]) / 2;
      }
    }
    double *const diagonal = reinterpret_cast<double*>(row(size_ + 2)), *const beside = diagonal + size_;
    beside[size_ - 1] = 0;
    for (long last = size_ - 1; last >= 0; last--) {
      diagonal[last] = re(row(last), last);
      if (last) beside[last - 1] = reflect(last);
    }
    diagonalize(diagonal, beside);
    for (long i = 0, j; i < size_; values[j] = diagonal[i++])
      for (j = i; j && values[j - 1] > diagonal[i]; j--) values[j] = values[j - 1];
    return true;
  }

 private:
  const long size_, stride_;
  const Workspace memory_;

  Block* row(long index) const { return memory_.as<Block>() + stride_ * index; }
  static Real& re(Block* blocks, long at) { return reinterpret_cast<Real*>(&blocks[at / LANES].re)[at % LANES]; }
  static Real& im(Block* blocks, long at) { return reinterpret_cast<Real*>(&blocks[at / LANES].im)[at % LANES]; }

  // Reflects the rows and columns before `last` so that this row keeps one entry among them, and returns its size.
  // With A -> H A H and H = 1 - u u^+, the vectors below are the conjugates of u and of q = A u - (u^+ A u / 2) u.
  KERNEL double reflect(long last) const {
    Block *const own = row(last), *const u = row(size_), *const q = row(size_ + 1);
    const long blocks = (last + LANES - 1) / LANES;
    double squares = 0;
    for (long j = 0; j < last; j++) squares += double(re(own, j)) * re(own, j) + double(im(own, j)) * im(own, j);
    const double norm = sqrt(squares), corner = hypot(double(re(own, last - 1)), double(im(own, last - 1)));
    if (last == 1 || norm < 1e-150) return norm;

    const double scale = 1 / sqrt(norm * (norm + corner));
    memset(u, 0, sizeof(Block) * blocks), memset(q, 0, sizeof(Block) * blocks);
    for (long j = 0; j < last; j++) re(u, j) = scale * re(own, j), im(u, j) = scale * im(own, j);
    re(u, last - 1) += scale * norm * (corner ? re(own, last - 1) / corner : 1);
    im(u, last - 1) += scale * norm * (corner ? im(own, last - 1) / corner : 0);

    for (long i = 0; i < last; i++) {
      const Real a = re(u, i), b = im(u, i);
      const Block* const entries = row(i);
      for (long k = 0; k < blocks; k++) {
        q[k].re += a * entries[k].re - b * entries[k].im;
        q[k].im += a * entries[k].im + b * entries[k].re;
      }
    }
    Vector overlap = {};
    for (long k = 0; k < blocks; k++) overlap += u[k].re * q[k].re + u[k].im * q[k].im;
    const Real half = sum_of(overlap) / 2;
    for (long k = 0; k < blocks; k++) q[k].re -= half * u[k].re, q[k].im -= half * u[k].im;
    for (long i = 0; i < last; i++) {
      const Real a = re(u, i), b = im(u, i), c = re(q, i), d = im(q, i);
      Block* const entries = row(i);
      for (long k = 0; k < blocks; k++) {
        entries[k].re = entries[k].re - a * q[k].re - b * q[k].im - c * u[k].re - d * u[k].im;
        entries[k].im = entries[k].im - a * q[k].im + b * q[k].re - c * u[k].im + d * u[k].re;
      }
    }
    return norm;
  }

  // QL with implicit Wilkinson shifts. beside[i] joins the rows i and i + 1.
  void diagonalize(double* diagonal, double* beside) const {
    constexpr int MOST_SWEEPS = 60;  // three are usual; the limit only stops a matrix that holds NaN
    double largest = 0;
    for (long i = 0; i < size_; i++) largest = fmax(largest, fabs(diagonal[i]) + beside[i]);
    if (largest == 0) return;
    for (long i = 0; i < size_; i++) diagonal[i] /= largest, beside[i] /= largest;
    for (long first = 0; first < size_; first++) {
      for (int sweep = 0; sweep < MOST_SWEEPS; sweep++) {
        long end = first;
        while (end + 1 < size_ && !(fabs(beside[end]) <= 0x1p-54)) end++;
        if (end == first) break;
        const double gap = (diagonal[first + 1] - diagonal[first]) / (2 * beside[first]);
        double pivot = diagonal[end] - diagonal[first] + beside[first] / (gap + copysign(sqrt(gap * gap + 1), gap));
        double sine = 1, cosine = 1, moved = 0;
        for (long i = end - 1; i >= first; i--) {
          const double bulge = sine * beside[i], kept = cosine * beside[i];
          const double length = beside[i + 1] = sqrt(bulge * bulge + pivot * pivot);
          sine = length ? bulge / length : 0, cosine = length ? pivot / length : 1;
          const double lower = diagonal[i + 1] - moved, mixed = (diagonal[i] - lower) * sine + 2 * cosine * kept;
          moved = sine * mixed, diagonal[i + 1] = lower + moved, pivot = cosine * mixed - kept;
        }
        diagonal[first] -= moved, beside[first] = pivot, beside[end] = 0;
      }
    }
    for (long i = 0; i < size_; i++) diagonal[i] *= largest;
  }
};
