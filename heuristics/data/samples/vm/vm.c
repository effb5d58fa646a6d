/* A stack machine with checked 32-bit arithmetic. */
#include "vm.h"

static int32_t trap(Machine *m, Status status) {
    if (m->status == VM_OK) m->status = status;
    return 0;
}

static void push(Machine *m, int64_t value) {
    if (value < INT32_MIN || value > INT32_MAX) trap(m, VM_OVERFLOW);
    else if (m->depth == STACK_SIZE) trap(m, VM_STACK);
    else m->stack[m->depth++] = (int32_t)value;
}

static int32_t pop(Machine *m) { return m->depth ? m->stack[--m->depth] : trap(m, VM_STACK); }

static uint32_t fetch(Machine *m, const Program *p, int bytes) {
    uint32_t value = 0;
    if (m->pc + bytes > p->length) return (uint32_t)trap(m, VM_BAD_CODE);
    for (int i = 0; i < bytes; i++) value |= (uint32_t)p->code[m->pc++] << 8 * i;
    return value;
}

static int32_t *variable(Machine *m, const Program *p) {
    uint32_t slot = fetch(m, p, 1);
    if (slot < VARIABLES) return &m->variables[slot];
    trap(m, VM_BAD_CODE);
    return m->variables;
}

static void branch(Machine *m, const Program *p, int taken) {
    int target = (int)fetch(m, p, 2);
    if (taken) m->pc = target;
}

static int64_t divide(Machine *m, int64_t a, int64_t b, int want_remainder) {
    if (b == 0) return trap(m, VM_DIVIDE_BY_ZERO);
    return want_remainder ? a % b : a / b;
}

static int64_t binary(Machine *m, uint32_t op) {
    int64_t b = pop(m), a = pop(m);
    switch (op) {
    case OP_ADD: return a + b;
    case OP_SUBTRACT: return a - b;
    case OP_MULTIPLY: return a * b;
    case OP_DIVIDE: return divide(m, a, b, 0);
    case OP_REMAINDER: return divide(m, a, b, 1);
    case OP_LESS: return a < b;
    case OP_GREATER: return a > b;
    case OP_EQUAL: return a == b;
    default: return trap(m, VM_BAD_CODE);
    }
}

/* Returns 0 once the program has halted. */
static int step(Machine *m, const Program *p) {
    uint32_t op = fetch(m, p, 1);
    switch (op) {
    case OP_HALT: return 0;
    case OP_PUSH: push(m, fetch(m, p, 4)); break;
    case OP_LOAD: push(m, *variable(m, p)); break;
    case OP_STORE: {
        int32_t value = pop(m);
        *variable(m, p) = value;
        break;
    }
    case OP_JUMP: branch(m, p, 1); break;
    case OP_JUMP_IF_ZERO: branch(m, p, pop(m) == 0); break;
    case OP_NEGATE: push(m, -(int64_t)pop(m)); break;
    case OP_NOT: push(m, !pop(m)); break;
    default: push(m, binary(m, op));
    }
    return 1;
}

Status vm_run(Machine *m, const Program *program, long fuel, int32_t *result) {
    *m = (Machine){0};
    while (m->status == VM_OK && step(m, program))
        if (++m->steps >= fuel) trap(m, VM_OUT_OF_FUEL);
    *result = pop(m);
    return m->status;
}

const char *vm_status_name(Status status) {
    switch (status) {
    case VM_OK: return "ok";
    case VM_SYNTAX: return "syntax error";
    case VM_BAD_CODE: return "bad bytecode";
    case VM_STACK: return "stack fault";
    case VM_OVERFLOW: return "overflow";
    case VM_DIVIDE_BY_ZERO: return "division by zero";
    case VM_OUT_OF_FUEL: return "out of fuel";
    }
    return "unknown";
}
