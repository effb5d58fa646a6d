static unsigned values[8] = {1, 2, 3, 4, 5, 6, 7, 8};
static volatile unsigned result;
int main(void) {
  for (unsigned round = 0; round < 4000000; round++)
    for (unsigned i = 0; i < 8; i++) result = result * 33 + values[i];
}
