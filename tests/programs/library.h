#pragma once

long library_gcd(long a, long b);
long library_fold(const long* values, int count, long (*combine)(long, long));
