/* A tiny language with variables a to z, compiled for a stack machine. */
#ifndef VM_H
#define VM_H
#include <stdint.h>

enum { CODE_SIZE = 512, STACK_SIZE = 8, VARIABLES = 26 };

typedef enum {
    OP_HALT, OP_PUSH, OP_LOAD, OP_STORE, OP_JUMP, OP_JUMP_IF_ZERO, OP_NEGATE, OP_NOT,
    OP_ADD, OP_SUBTRACT, OP_MULTIPLY, OP_DIVIDE, OP_REMAINDER, OP_LESS, OP_GREATER, OP_EQUAL
} Opcode;

typedef enum {
    VM_OK, VM_SYNTAX, VM_BAD_CODE, VM_STACK, VM_OVERFLOW, VM_DIVIDE_BY_ZERO, VM_OUT_OF_FUEL
} Status;

typedef struct {
    uint8_t code[CODE_SIZE];
    int length;
    const char *error;
} Program;

typedef struct {
    int32_t stack[STACK_SIZE], variables[VARIABLES];
    int depth, pc;
    long steps;
    Status status;
} Machine;

Status compile(Program *program, const char *source);
/* Runs at most `fuel` instructions. A program's result is what `return` leaves on the stack. */
Status vm_run(Machine *m, const Program *program, long fuel, int32_t *result);
const char *vm_status_name(Status status);
#endif
