/* A one-pass recursive-descent compiler from statements and expressions to bytecode. */
#include "vm.h"
#include <string.h>

typedef struct { const char *at; Program *out; } Compiler;

static void fail(Compiler *c, const char *message) {
    if (!c->out->error) c->out->error = message;
    c->at = ""; /* Every parsing loop stops at the end of the input. */
}

static int is_digit(char ch) { return ch >= '0' && ch <= '9'; }
static int is_letter(char ch) { return ch >= 'a' && ch <= 'z'; }

static char peek(Compiler *c) {
    while (*c->at == ' ' || *c->at == '\n') c->at++;
    return *c->at;
}

static int accept(Compiler *c, const char *token) {
    size_t length = strlen(token);
    if (peek(c) != token[0] || strncmp(c->at, token, length)) return 0;
    if (is_letter(token[0]) && is_letter(c->at[length])) return 0;
    c->at += length;
    return 1;
}

static void expect(Compiler *c, const char *token) {
    if (!accept(c, token)) fail(c, "unexpected token");
}

static void emit(Compiler *c, uint32_t byte) {
    if (c->out->length == CODE_SIZE) fail(c, "program too long");
    else c->out->code[c->out->length++] = (uint8_t)byte;
}

static void emit_with(Compiler *c, Opcode op, int32_t operand, int bytes) {
    emit(c, op);
    for (int i = 0; i < bytes; i++) emit(c, (uint32_t)operand >> 8 * i);
}

static int emit_jump(Compiler *c, Opcode op, int target) {
    emit_with(c, op, target, 2);
    return c->out->length - 2;
}

static void land(Compiler *c, int jump) {
    c->out->code[jump] = (uint8_t)c->out->length;
    c->out->code[jump + 1] = (uint8_t)(c->out->length >> 8);
}

static int variable(Compiler *c) {
    if (is_letter(peek(c)) && !is_letter(c->at[1])) return *c->at++ - 'a';
    fail(c, "expected a variable");
    return 0;
}

static int32_t number(Compiler *c) {
    int32_t value = 0;
    while (is_digit(*c->at)) {
        int digit = *c->at++ - '0';
        if (value > (INT32_MAX - digit) / 10) fail(c, "number too large");
        else value = value * 10 + digit;
    }
    return value;
}

static void expression(Compiler *c);

static void parenthesized(Compiler *c) {
    expect(c, "(");
    expression(c);
    expect(c, ")");
}

static int operation(Compiler *c, const char *token, void (*operand)(Compiler *), Opcode op) {
    if (!accept(c, token)) return 0;
    operand(c);
    emit(c, op);
    return 1;
}

static void factor(Compiler *c) {
    if (operation(c, "-", factor, OP_NEGATE) || operation(c, "!", factor, OP_NOT)) return;
    if (peek(c) == '(') parenthesized(c);
    else if (is_digit(peek(c))) emit_with(c, OP_PUSH, number(c), 4);
    else emit_with(c, OP_LOAD, variable(c), 1);
}

static void term(Compiler *c) {
    factor(c);
    while (operation(c, "*", factor, OP_MULTIPLY) || operation(c, "/", factor, OP_DIVIDE) ||
           operation(c, "%", factor, OP_REMAINDER)) {}
}

static void sum(Compiler *c) {
    term(c);
    while (operation(c, "+", term, OP_ADD) || operation(c, "-", term, OP_SUBTRACT)) {}
}

static void expression(Compiler *c) {
    sum(c);
    while (operation(c, "<", sum, OP_LESS) || operation(c, ">", sum, OP_GREATER) ||
           operation(c, "==", sum, OP_EQUAL)) {}
}

static void statement(Compiler *c);

static int guarded_statement(Compiler *c) {
    parenthesized(c);
    int skip = emit_jump(c, OP_JUMP_IF_ZERO, 0);
    statement(c);
    return skip;
}

static void if_statement(Compiler *c) {
    int skip = guarded_statement(c);
    if (accept(c, "else")) {
        int end = emit_jump(c, OP_JUMP, 0);
        land(c, skip);
        statement(c);
        skip = end;
    }
    land(c, skip);
}

static void while_statement(Compiler *c) {
    int top = c->out->length;
    int skip = guarded_statement(c);
    emit_jump(c, OP_JUMP, top);
    land(c, skip);
}

static void statement(Compiler *c) {
    if (accept(c, "if")) {
        if_statement(c);
    } else if (accept(c, "while")) {
        while_statement(c);
    } else if (accept(c, "{")) {
        while (peek(c) && peek(c) != '}') statement(c);
        expect(c, "}");
    } else if (operation(c, "return", expression, OP_HALT)) {
        expect(c, ";");
    } else {
        int slot = variable(c);
        expect(c, "=");
        expression(c);
        expect(c, ";");
        emit_with(c, OP_STORE, slot, 1);
    }
}

Status compile(Program *program, const char *source) {
    Compiler c = {source, program};
    program->length = 0;
    program->error = NULL;
    while (peek(&c)) statement(&c);
    emit_with(&c, OP_PUSH, 0, 4);
    emit(&c, OP_HALT);
    return program->error ? VM_SYNTAX : VM_OK;
}
