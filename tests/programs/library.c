// The shared library of the ground-truth program.
#include "library.h"

long library_gcd(long a, long b) {
  while (b != 0) {
    const long rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}

long library_fold(const long* values, int count, long (*combine)(long, long)) {
  long result = values[0];
  for (int index = 1; index < count; ++index) result = combine(result, values[index]);
  return result;
}
