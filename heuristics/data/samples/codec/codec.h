/* Byte-stream compressors and checksums. */
#ifndef CODEC_H
#define CODEC_H
#include <stddef.h>
#include <stdint.h>

enum { CODEC_FULL = -1, CODEC_CORRUPT = -2, CODEC_TOO_LARGE = -3, CODEC_MAX_INPUT = 65535 };

/* Each returns the number of bytes written, or a negative error. */
typedef long Transform(const uint8_t *in, size_t size, uint8_t *out, size_t capacity);
Transform lz_compress, lz_expand, huffman_encode, huffman_decode;

uint32_t checksum_crc32(const uint8_t *data, size_t size);
uint32_t checksum_crc32c(const uint8_t *data, size_t size);
uint32_t checksum_crc16(const uint8_t *data, size_t size);
uint32_t checksum_adler32(const uint8_t *data, size_t size);
uint32_t checksum_fletcher16(const uint8_t *data, size_t size);
#endif
