/* Cyclic redundancy checks and running-sum checksums. */
#include "codec.h"

static uint32_t crc_byte(uint32_t crc, uint8_t byte, uint32_t polynomial) {
    crc ^= byte;
    for (int bit = 0; bit < 8; bit++) crc = crc & 1 ? crc >> 1 ^ polynomial : crc >> 1;
    return crc;
}

static uint32_t crc(const uint8_t *data, size_t size, uint32_t polynomial, uint32_t invert) {
    uint32_t value = invert;
    for (size_t i = 0; i < size; i++) value = crc_byte(value, data[i], polynomial);
    return value ^ invert;
}

static uint32_t two_sums(const uint8_t *data, size_t size, uint32_t low, uint32_t modulus, int shift) {
    uint32_t high = 0;
    for (size_t i = 0; i < size; i++) {
        low = (low + data[i]) % modulus;
        high = (high + low) % modulus;
    }
    return high << shift | low;
}

uint32_t checksum_crc32(const uint8_t *data, size_t size) { return crc(data, size, 0xedb88320, UINT32_MAX); }
uint32_t checksum_crc32c(const uint8_t *data, size_t size) { return crc(data, size, 0x82f63b78, UINT32_MAX); }
uint32_t checksum_crc16(const uint8_t *data, size_t size) { return crc(data, size, 0xa001, 0); }
uint32_t checksum_adler32(const uint8_t *data, size_t size) { return two_sums(data, size, 1, 65521, 16); }
uint32_t checksum_fletcher16(const uint8_t *data, size_t size) { return two_sums(data, size, 0, 255, 8); }
