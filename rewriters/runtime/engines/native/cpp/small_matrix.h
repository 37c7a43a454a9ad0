// Complex 4 x 4 matrices in double precision, from which the gates on one or two qubits are built.
#pragma once
#include <math.h>

#include "plan.h"
#include "simd.h"

struct Complex {
  double re, im;
  Complex operator*(Complex other) const { return {re * other.re - im * other.im, re * other.im + im * other.re}; }
};

struct Matrix {
  typedef double Row __attribute__((vector_size(32)));
  Row re[4], im[4];

  static Matrix identity() {
    Matrix one = Matrix();
    for (int k = 0; k < 4; k++) one.re[k][k] = 1;
    return one;
  }

  static Matrix of(const Constant& constant) {
    Matrix matrix;
    __builtin_memcpy(&matrix, &constant, sizeof matrix);
    return matrix;
  }

  __attribute__((noinline)) Matrix& add(Complex weight, const Matrix& other) {
    UNROLL for (int row = 0; row < 4; row++) {
      re[row] += weight.re * other.re[row] - weight.im * other.im[row];
      im[row] += weight.re * other.im[row] + weight.im * other.re[row];
    }
    return *this;
  }

  __attribute__((noinline)) Matrix operator*(const Matrix& right) const {
    Matrix product;
    UNROLL for (int row = 0; row < 4; row++) {
      Row real = {}, imaginary = {};
      UNROLL for (int k = 0; k < 4; k++) {
        real = real + re[row][k] * right.re[k] - im[row][k] * right.im[k];
        imaginary = imaginary + re[row][k] * right.im[k] + im[row][k] * right.re[k];
      }
      product.re[row] = real, product.im[row] = imaginary;
    }
    return product;
  }

  __attribute__((noinline)) Matrix adjoint() const {
    Matrix result;
    for (int row = 0; row < 4; row++) {
      result.re[row] = Row{re[0][row], re[1][row], re[2][row], re[3][row]};
      result.im[row] = -Row{im[0][row], im[1][row], im[2][row], im[3][row]};
    }
    return result;
  }

  // The sum of conj(this) * other over all entries.
  __attribute__((noinline)) Complex overlap(const Matrix& other) const {
    Row real = {}, imaginary = {};
    UNROLL for (int row = 0; row < 4; row++) {
      real += re[row] * other.re[row] + im[row] * other.im[row];
      imaginary += re[row] * other.im[row] - im[row] * other.re[row];
    }
    return {real[0] + real[1] + real[2] + real[3], imaginary[0] + imaginary[1] + imaginary[2] + imaginary[3]};
  }
};

// exp(exponent), by scaling and squaring. With a direction, that is replaced by the derivative of exp along it.
inline Matrix exponential(const Matrix& exponent, Matrix* direction = nullptr) {
  // The series has the precision of Real up to this norm. The limit on halvings only stops infinite exponents.
  constexpr double LARGEST_NORM = 0.25;
  constexpr int DEGREE = sizeof(Real) == 4 ? 7 : 12, MOST_HALVINGS = 64;
  const double norm = sqrt(exponent.overlap(exponent).re);
  double scale = 1;
  int halvings = 0;
  for (; norm * scale > LARGEST_NORM && halvings < MOST_HALVINGS; halvings++) scale /= 2;

  Matrix value = Matrix::identity(), change = {};
  for (int degree = DEGREE; degree > 0; degree--) {
    const Complex weight = {scale / degree, 0};
    if (direction) change = Matrix{}.add(weight, exponent * change).add(weight, *direction * value);
    value = Matrix::identity().add(weight, exponent * value);
  }
  for (; halvings > 0; halvings--) {
    if (direction) change = (value * change).add({1, 0}, change * value);
    value = value * value;
  }
  if (direction) *direction = change;
  return value;
}
