"""Sources that several tests compile."""

C = """\
#include <stdlib.h>
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CLAMP(x) MAX(0, x)
static int gate(int a, int b, int c) { return (a && b) || CLAMP(c) > 2; }
int never(int x) { return x ? 1 : 2; }
#if 0
int skipped;
#endif
int classify(int x) {
  switch (x % 3) {
  case 0: return 10;
  case 1: if (x > 3) break;
  default: while (x > 8 || x == 5) x -= 2;
  }
  return x;
}
int main(int argc, char **argv) {
  int sum = 0;
  for (int i = 0; i < 12; i++)
    sum += gate(i & 1, i & 2, i - argc) ? classify(i) : 0;
  return sum == 0;
}
"""

SIGN_H = """\
inline int sign(int x) { return x < 0 ? -1 : x > 0; }
template <class T> T twice(T x) { if (x > 100) throw 1; return x + x; }
inline int spare() { return 4; }
"""
CPP = {
    "sign.h": SIGN_H,
    "one.cpp": '#include "sign.h"\nint one(int x) { return twice(x); }\n',
    "two.cpp": """\
#include "sign.h"
int one(int);
struct Box { int v; Box(int v) : v(v) {} ~Box() { v = 0; } };
int main(int argc, char **) {
  auto pick = [&](long n) { return n > 1 && argc < 5 ? twice(n) : sign(n); };
  try { return one(Box(argc).v) + pick(2) == 0; } catch (int) { return 2; }
}
""",
}
