// Emulates a Z80 that sorts an array, and then a Z80 and an 8080 that execute random bytes.
#include <algorithm>
#include <memory>
#include <vector>

#include "../embedded/embedded.h"
#include "z80.h"

namespace {
struct Z80 : z80::z80_machine<Z80> {};
struct Intel8080 : z80::i8080_machine<Intel8080> {};

constexpr unsigned ARRAY_ADDRESS = 0x8000;
const uint8_t BUBBLE_SORT[] = {
    0xdd, 0x21, 0x00, 0x80, 0x41, 0x1e, 0x00,              // outer: ld ix, 0x8000; ld b, c; ld e, 0
    0xdd, 0x7e, 0x01, 0xdd, 0xbe, 0x00, 0x30, 0x0b,        // inner: ld a, (ix + 1); cp (ix); jr nc, next
    0xdd, 0x56, 0x00, 0xdd, 0x77, 0x00, 0xdd, 0x72, 0x01,  // ld d, (ix); ld (ix), a; ld (ix + 1), d
    0xcb, 0xc3,                                            // set 0, e
    0xdd, 0x23, 0x10, 0xe9, 0x1d, 0x28, 0xdf, 0x76,        // next: inc ix; djnz inner; dec e; jr z, outer; halt
};

void sort_array(Z80 &machine) {
    std::vector<uint8_t> values(40 + random_below(60));
    random_fill(values.data(), values.size());
    for (unsigned i = 0; i < sizeof BUBBLE_SORT; i++) machine.write(i, BUBBLE_SORT[i]);
    for (unsigned i = 0; i < values.size(); i++) machine.write(ARRAY_ADDRESS + i, values[i]);
    machine.set_c(values.size() - 1);
    while (!machine.is_halted()) machine.on_run();
    std::sort(values.begin(), values.end());
    for (unsigned i = 0; i < values.size(); i++) REQUIRE(machine.read(ARRAY_ADDRESS + i) == values[i]);
}

template <typename Machine> void execute_random_code(Machine &machine) {
    unsigned code_size = 1000 + random_below(2000);
    machine.on_reset();
    for (unsigned i = 0; i < code_size; i++) machine.write(i, random_below(256));
    for (unsigned jump_count = code_size / 4; jump_count; jump_count--) {
        machine.set_is_halted(false);
        machine.set_pc(random_below(code_size));
        for (int step_count = 0; step_count < 20; step_count++) machine.on_step();
        machine.on_handle_active_int();
        record(machine.get_af()), record(machine.get_hl()), record(machine.get_frame_tick());
    }
    for (unsigned address = 0; address < z80::address_space_size; address += 16) record(machine.read(address));
}
}  // namespace

int main() {
    auto z80 = std::make_unique<Z80>();
    sort_array(*z80);
    execute_random_code(*z80);
    execute_random_code(*std::make_unique<Intel8080>());
    return report();
}
