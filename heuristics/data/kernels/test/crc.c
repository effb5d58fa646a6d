/* Checks packets as firmware does: the header's CRC bit by bit, the payload's by table. */
#include "../workload.h"

enum { HEADER = 12, BUFFER = 4096, ROUNDS = 58000 };

static uint32_t table[256];

static void make_table(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++) crc = crc & 1 ? crc >> 1 ^ 0xedb88320 : crc >> 1;
        table[byte] = crc;
    }
}

static uint16_t crc16(const uint8_t *data, size_t length) {
    uint16_t crc = 0xffff;
    while (length--) {
        crc ^= (uint16_t)(*data++ << 8);
        for (int bit = 0; bit < 8; bit++) crc = (uint16_t)(crc & 0x8000 ? crc << 1 ^ 0x1021 : crc << 1);
    }
    return crc;
}

static uint32_t crc32(const uint8_t *data, size_t length) {
    uint32_t crc = 0xffffffff;
    for (size_t i = 0; i < length; i++) crc = table[(crc ^ data[i]) & 0xff] ^ crc >> 8;
    return ~crc;
}

int main(void) {
    uint8_t buffer[BUFFER];
    random_fill(buffer, sizeof buffer);
    make_table();
    for (int round = 0; round < ROUNDS; round++) {
        const uint8_t *packet = buffer + random_below(BUFFER - HEADER - 256);
        record(crc16(packet, HEADER));
        record(crc32(packet + HEADER, packet[0]));
    }
    return report();
}
