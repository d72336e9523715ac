#include <cassert>
#include <cerrno>
int total;
void checked(int n) {
  assert(n > 0);
  total += n; // wrong
  total--;
}
int unreachable(int n) {
  if (n) return 1;
  else return 2;
  assert(0);
}
int dead(int n) {
  return n;
  errno = 0;
}
void thrown(int n) {
  total = n ? throw 1 : 2;
  total++;
}
template <bool Quiet> void note(int n) {
  if constexpr (Quiet) {
    return;
  }
  total += n; // wrong
} // wrong
int main() {
  checked(1), unreachable(1), dead(1), note<true>(1), note<false>(1);
  try { thrown(1); } catch (int) {}
}
