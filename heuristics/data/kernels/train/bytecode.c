/* A stack machine that counts the steps of Collatz sequences. */
#include "../workload.h"

enum { ROUNDS = 4400 };
enum { PUSH, LOAD, STORE, ADD, SUB, MUL, AND, SHR, JUMP, JUMP_ZERO, RETURN };

static const uint8_t collatz[] = {
    /*  0 */ LOAD, 0, PUSH, 1, SUB, JUMP_ZERO, 42,
    /*  7 */ LOAD, 1, PUSH, 1, ADD, STORE, 1,
    /* 14 */ LOAD, 0, PUSH, 1, AND, JUMP_ZERO, 33,
    /* 21 */ LOAD, 0, PUSH, 3, MUL, PUSH, 1, ADD, STORE, 0, JUMP, 0,
    /* 33 */ LOAD, 0, PUSH, 1, SHR, STORE, 0, JUMP, 0,
    /* 42 */ LOAD, 1, RETURN,
};

uint64_t interpret(const uint8_t *code, uint64_t argument) {
    uint64_t stack[16], locals[4] = {argument}, *top = stack;
    for (const uint8_t *pc = code;;) {
        switch (*pc++) {
        case PUSH: *top++ = *pc++; break;
        case LOAD: *top++ = locals[*pc++]; break;
        case STORE: locals[*pc++] = *--top; break;
        case ADD: top--; top[-1] += *top; break;
        case SUB: top--; top[-1] -= *top; break;
        case MUL: top--; top[-1] *= *top; break;
        case AND: top--; top[-1] &= *top; break;
        case SHR: top--; top[-1] >>= *top & 63; break;
        case JUMP: pc = code + *pc; break;
        case JUMP_ZERO: pc = *--top ? pc + 1 : code + *pc; break;
        case RETURN: return top[-1];
        default: return 0;
        }
    }
}

int main(void) {
    for (int round = 0; round < ROUNDS; round++) record(interpret(collatz, 1 + random_below(1000000)));
    return report();
}
