/* Adds Reed-Solomon parity to groups of packets, and recovers lost packets from it. */
#include "embedded.h"
#include "zfec/fec.h"

enum { PACKET_SIZE = 100, MAX_DATA_COUNT = 12, PARITY_COUNT = 3, GROUP_COUNT = 44 };

static gf data[MAX_DATA_COUNT][PACKET_SIZE], parity[PARITY_COUNT][PACKET_SIZE], recovered[PARITY_COUNT][PACKET_SIZE];

static void run_group(unsigned data_count) {
    fec_t *code = fec_new(data_count, data_count + PARITY_COUNT);
    const gf *received[MAX_DATA_COUNT];
    unsigned indices[MAX_DATA_COUNT], first_lost = random_below(data_count - PARITY_COUNT + 1);
    for (unsigned i = 0; i < data_count; i++) received[i] = data[i], indices[i] = i;
    unsigned parity_indices[] = {data_count, data_count + 1, data_count + 2};
    fec_encode(code, received, (gf *[]){parity[0], parity[1], parity[2]}, parity_indices, PARITY_COUNT, PACKET_SIZE);
    record_bytes(parity, sizeof parity);
    for (int i = 0; i < PARITY_COUNT; i++)
        received[first_lost + i] = parity[i], indices[first_lost + i] = data_count + i;
    fec_decode(code, received, (gf *[]){recovered[0], recovered[1], recovered[2]}, indices, PACKET_SIZE);
    REQUIRE(!memcmp(recovered, data[first_lost], sizeof recovered));
    fec_free(code);
}

int main(void) {
    random_fill(data, sizeof data);
    fec_init();
    for (int group = 0; group < GROUP_COUNT; group++) run_group(MAX_DATA_COUNT - random_below(8));
    return report();
}
