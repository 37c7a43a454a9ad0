// Turns a circuit's numbers into the coefficients that its passes read, and their gradients back.
//
// An angle has two coefficients: its cosine and its sine. A matrix has its entries, row by row, as (re, im).
// The gradient of a complex number z is stored as (dL/d re z, dL/d im z), and that of an angle in its first place.
#pragma once
#include "small_matrix.h"

constexpr int LONGEST_PRODUCT = 16;  // as in lowering.py

class Coefficients {
 public:
  Coefficients(const CircuitPlan& plan, const Real* numbers) : plan_(plan), numbers_(numbers) {}

  void compute(Real* coefficients) const {
    for (const Angle& angle : plan_.angles) {
      double sum = 0;
      for (const Summand& summand : angle.summands) sum += summand.weight * numbers_[summand.slot];
      coefficients[angle.coefficient] = cos(sum), coefficients[angle.coefficient + 1] = sin(sum);
    }
    for (const Product& product : plan_.products) compute(product, coefficients + product.coefficient);
  }

  // Computes how the coefficients change with the numbers. The change of an angle stands in its first place.
  void push_forward(const Real* of_numbers, Real* changes) const {
    for (const Angle& angle : plan_.angles) {
      double sum = 0;
      for (const Summand& summand : angle.summands) sum += summand.weight * of_numbers[summand.slot];
      changes[angle.coefficient] = sum;
    }
    const Coefficients change(plan_, of_numbers);
    for (const Product& product : plan_.products) {
      if (!product.is_variable) continue;
      if (!product.factors.count) change.compute(product, changes + product.coefficient);
      else store(derivative(product, change), product.side, changes + product.coefficient);
    }
  }

  // Adds the gradient of the numbers to `sums`.
  void pull_back(const double* gradient, double* sums) const {
    for (const Angle& angle : plan_.angles)
      for (const Summand& summand : angle.summands) sums[summand.slot] += summand.weight * gradient[angle.coefficient];
    for (const Product& product : plan_.products)
      if (product.is_variable) pull_back(product, gradient + product.coefficient, sums);
  }

 private:
  const CircuitPlan& plan_;
  const Real* numbers_;

  Complex number(int slot) const { return {numbers_[slot], plan_.imaginary ? numbers_[plan_.imaginary + slot] : 0.0}; }

  void add(double* sums, int slot, Complex gradient) const {
    sums[slot] += gradient.re;
    if (plan_.imaginary) sums[plan_.imaginary + slot] += gradient.im;
  }

  Matrix constant(int index) const { return Matrix::of(plan_.constants[index]); }

  struct CosAndSin {
    Complex cos, sin;
  };

  CosAndSin cos_and_sin(const Factor& factor) const {
    const Complex angle = number(factor.slot) * Complex{factor.rate, 0};
    const double c = cos(angle.re), s = sin(angle.re);
    if (angle.im == 0) return {{c, 0}, {s, 0}};
    const double ch = cosh(angle.im), sh = sinh(angle.im);
    return {{c * ch, -s * sh}, {s * ch, c * sh}};
  }

  Matrix exponent(const Factor& factor) const {
    Matrix sum = {};
    for (const Generator& generator : factor.generators) sum.add(number(generator.slot), constant(generator.constant));
    return sum;
  }

  Matrix matrix(const Factor& factor) const {
    if (factor.kind == Factor::EXPONENTIAL) return exponential(exponent(factor));
    if (factor.kind == Factor::FORM) {
      if (factor.rate == 0) return constant(factor.constant);
      const CosAndSin turn = cos_and_sin(factor);
      Matrix sum = constant(factor.constant);
      return sum.add(turn.cos, constant(factor.constant + 1)).add(turn.sin, constant(factor.constant + 2));
    }
    Matrix given = {};
    for (int k = 0; k < 16; k++) {
      if (factor.entries[k] < 0) continue;
      const Complex entry = number(factor.entries[k]);
      given.re[k / 4][k % 4] = entry.re, given.im[k / 4][k % 4] = entry.im;
    }
    return given;
  }

  // By the angle of a form.
  Matrix derivative(const Factor& factor) const {
    const CosAndSin turn = cos_and_sin(factor);
    Matrix sum = {};
    sum.add(turn.sin * Complex{-factor.rate, 0}, constant(factor.constant + 1));
    return sum.add(turn.cos * Complex{factor.rate, 0}, constant(factor.constant + 2));
  }

  Matrix derivative(const Product& product, const Coefficients& change) const {
    Matrix whole = Matrix::identity(), sum = {};
    for (const Factor& factor : product.factors) {
      Matrix own = {};
      if (factor.kind == Factor::EXPONENTIAL) exponential(exponent(factor), &(own = change.exponent(factor)));
      else if (factor.kind == Factor::ENTRIES) own = change.matrix(factor);
      else if (factor.rate != 0) own.add(change.number(factor.slot), derivative(factor));
      const Matrix value = matrix(factor);
      sum = (value * sum).add({1, 0}, own * whole), whole = value * whole;
    }
    return sum;
  }

  // A gate on one qubit stands in every other row and column.
  static void store(const Matrix& matrix, int side, Real* entries) {
    for (int row = 0; row < 4; row += 4 / side)
      for (int column = 0; column < 4; column += 4 / side)
        *entries++ = matrix.re[row][column], *entries++ = matrix.im[row][column];
  }

  void pull_back(const Factor& factor, Matrix gradient, double* sums) const {
    if (factor.kind == Factor::EXPONENTIAL) {
      exponential(exponent(factor).adjoint(), &gradient);
      for (const Generator& generator : factor.generators)
        add(sums, generator.slot, constant(generator.constant).overlap(gradient));
    } else if (factor.kind == Factor::ENTRIES) {
      for (int k = 0; k < 16; k++)
        if (factor.entries[k] >= 0)
          add(sums, factor.entries[k], {gradient.re[k / 4][k % 4], gradient.im[k / 4][k % 4]});
    } else if (factor.rate != 0) {
      add(sums, factor.slot, derivative(factor).overlap(gradient));
    }
  }

  void compute(const Product& product, Real* entries) const {
    const int side = product.side;
    if (!product.factors.count) {
      for (int k = 0; k < side * side; k++)
        entries[2 * k] = number(product.slot + k).re, entries[2 * k + 1] = number(product.slot + k).im;
      return;
    }
    Matrix whole = matrix(product.factors[0]);
    for (int k = 1; k < product.factors.count; k++) whole = matrix(product.factors[k]) * whole;
    store(whole, side, entries);
  }

  void pull_back(const Product& product, const double* of_entries, double* sums) const {
    const int side = product.side, count = product.factors.count;
    if (!count) {
      for (int k = 0; k < side * side; k++) add(sums, product.slot + k, {of_entries[2 * k], of_entries[2 * k + 1]});
      return;
    }
    Matrix gradient = {};
    for (int row = 0; row < 4; row += 4 / side)
      for (int column = 0; column < 4; column += 4 / side)
        gradient.re[row][column] = *of_entries++, gradient.im[row][column] = *of_entries++;
    // The adjoint of each factor, and of the product of the factors up to it.
    Matrix adjoints[LONGEST_PRODUCT], up_to[LONGEST_PRODUCT];
    for (int k = 0; k < count && count > 1; k++) {
      adjoints[k] = matrix(product.factors[k]).adjoint();
      up_to[k] = k ? up_to[k - 1] * adjoints[k] : adjoints[k];
    }
    for (int k = count - 1; k > 0; k--) {
      pull_back(product.factors[k], gradient * up_to[k - 1], sums);
      gradient = adjoints[k] * gradient;
    }
    pull_back(product.factors[0], gradient, sums);
  }
};
