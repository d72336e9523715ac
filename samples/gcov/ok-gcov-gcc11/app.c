static int sign(int n, int strict) {
  if (n < 0 && strict)
    return -1;
  return n > 0;
}

int unused(int n) {
  return n + 1;
}

int main(int argc, char **argv) {
  int total = 0;
  for (int i = 0; i < 3; i++)
    total += sign(i, argc);
  return total != 2;
}
