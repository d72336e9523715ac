static int postage(int grams) {
  if (grams > 500)
    return 7;
  return 2;
}

int main(int argc, char **argv) {
  return postage(argc) - 2;
}
