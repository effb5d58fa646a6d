/* Round-trips several kinds of data through the codecs and checks known checksums. */
#include "codec.h"
#include <stdio.h>
#include <string.h>

enum { SIZE = 3000 };
typedef enum { WORDS, RUNS, NOISE, CONSTANT } Pattern;
static uint8_t plain[SIZE], packed[2 * SIZE], unpacked[SIZE];
static uint32_t seed = 7;
static int checks, failures;

static int check(int ok, const char *what) {
    checks++;
    if (!ok) failures++, printf("FAILED: %s\n", what);
    return ok;
}

static uint32_t random_below(uint32_t limit) {
    seed = seed * 1664525u + 1013904223u;
    return (seed >> 16) % limit;
}

static void fill(Pattern pattern) {
    static const char *const words[] = {"river ", "stone ", "under ", "the ", "bridge ", "runs. "};
    const char *word = "";
    for (size_t i = 0; i < SIZE; i++) {
        switch (pattern) {
        case WORDS:
            if (!*word) word = words[random_below(6)];
            plain[i] = (uint8_t)*word++;
            break;
        case RUNS: plain[i] = i && random_below(20) ? plain[i - 1] : (uint8_t)random_below(16); break;
        case NOISE: plain[i] = (uint8_t)random_below(256); break;
        case CONSTANT: plain[i] = 0xaa; break;
        }
    }
}

static long round_trip(Transform *encode, Transform *decode, size_t size) {
    long length = encode(plain, size, packed, sizeof packed);
    if (!check(length > 0, "encode")) return length;
    memset(unpacked, 0, sizeof unpacked);
    check(decode(packed, (size_t)length, unpacked, SIZE) == (long)size, "decoded length");
    check(!memcmp(plain, unpacked, size), "decoded bytes");
    if (size) {
        check(decode(packed, (size_t)length - 1, unpacked, SIZE) == CODEC_CORRUPT, "truncated input");
        check(decode(packed, (size_t)length, unpacked, size / 2) == CODEC_FULL, "short output");
    }
    return length;
}

static void compare(const char *name, Pattern pattern, long limit) {
    fill(pattern);
    long lz = round_trip(lz_compress, lz_expand, SIZE);
    long huffman = round_trip(huffman_encode, huffman_decode, SIZE);
    check(lz < limit && huffman < limit, name);
    printf("%s: lz %ld, huffman %ld, crc %08lx\n", name, lz, huffman,
           (unsigned long)checksum_crc32(plain, SIZE));
}

int main(void) {
    const uint8_t digits[] = "123456789";
    check(checksum_crc32(digits, 9) == 0xcbf43926, "crc32");
    check(checksum_crc32c(digits, 9) == 0xe3069283, "crc32c");
    check(checksum_crc16(digits, 9) == 0xbb3d, "crc16");
    check(checksum_adler32(digits, 9) == 0x091e01de, "adler32");
    check(checksum_fletcher16(digits, 9) == 0x1ede, "fletcher16");
    compare("words", WORDS, SIZE * 2 / 3);
    compare("runs", RUNS, SIZE * 2 / 3);
    compare("noise", NOISE, SIZE + 400);
    compare("constant", CONSTANT, 16);
    round_trip(lz_compress, lz_expand, 0);
    round_trip(huffman_encode, huffman_decode, 0);
    printf("codec: %d checks, %d failed\n", checks, failures);
    return failures != 0;
}
