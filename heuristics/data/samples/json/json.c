/* Parses JSON text into a tree and prints it back. */
#include "json.h"
#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 8, MAX_DIGITS = 9 };
typedef struct { const char *start, *at; JsonError *error; } Parser;

static int fail(Parser *p, const char *message) {
    if (!p->error->message) *p->error = (JsonError){message, (size_t)(p->at - p->start)};
    return 0;
}

static int in_range(char c, char low, char high) { return c >= low && c <= high; }

static void skip_space(Parser *p) {
    while (*p->at == ' ' || *p->at == '\n' || *p->at == '\t' || *p->at == '\r') p->at++;
}

static int accept(Parser *p, char c) {
    skip_space(p);
    if (*p->at != c) return 0;
    p->at++;
    return 1;
}

static int expect(Parser *p, char c, const char *message) { return accept(p, c) || fail(p, message); }

static int hex_digit(char c) {
    if (in_range(c, '0', '9')) return c - '0';
    if (in_range(c, 'a', 'f')) return c - 'a' + 10;
    return in_range(c, 'A', 'F') ? c - 'A' + 10 : -1;
}

static int parse_escape(Parser *p, Buffer *out) {
    unsigned code = 0;
    switch (*p->at) {
    case 'b': code = '\b'; break;
    case 'f': code = '\f'; break;
    case 'n': code = '\n'; break;
    case 'r': code = '\r'; break;
    case 't': code = '\t'; break;
    case '"': case '/': case '\\': code = (unsigned)*p->at; break;
    case 'u':
        for (int i = 0; i < 4; i++) {
            int digit = hex_digit(*++p->at);
            if (digit < 0) return fail(p, "bad hex digit");
            code = code * 16 + (unsigned)digit;
        }
        if (!code || (code & 0xf800) == 0xd800) return fail(p, "unsupported code point");
        break;
    default: return fail(p, "bad escape");
    }
    p->at++;
    buffer_utf8(out, code);
    return 1;
}

static int parse_string(Parser *p, char **result) {
    Buffer out = {0};
    int ok = expect(p, '"', "expected a string");
    while (ok && *p->at != '"') {
        if ((unsigned char)*p->at < 0x20) ok = fail(p, "unterminated string");
        else if (*p->at++ == '\\') ok = parse_escape(p, &out);
        else buffer_char(&out, p->at[-1]);
    }
    *result = buffer_finish(&out);
    return ok && accept(p, '"');
}

static int parse_number(Parser *p, Json *v) {
    int negative = accept(p, '-'), digits = 0;
    v->type = JSON_INT;
    for (; in_range(*p->at, '0', '9'); p->at++) {
        if (++digits > MAX_DIGITS) return fail(p, "number too large");
        v->number = v->number * 10 + (*p->at - '0');
    }
    if (negative) v->number = -v->number;
    return digits || fail(p, "expected a value");
}

static int parse_word(Parser *p, Json *v, const char *word, JsonType type, long number) {
    size_t length = strlen(word);
    if (strncmp(p->at, word, length)) return fail(p, "unknown word");
    p->at += length;
    v->type = type;
    v->number = number;
    return 1;
}

static Json *new_value(void) {
    Json *v = checked_realloc(NULL, sizeof *v);
    *v = (Json){0};
    return v;
}

static int parse_value(Parser *p, Json *v, int depth);

static int parse_items(Parser *p, Json *v, JsonType type, char close, int depth) {
    Json **link = &v->child;
    if (depth >= MAX_DEPTH) return fail(p, "nested too deeply");
    v->type = type;
    p->at++;
    if (accept(p, close)) return 1;
    do {
        Json *item = *link = new_value();
        link = &item->next;
        if (type == JSON_OBJECT && !(parse_string(p, &item->key) && expect(p, ':', "expected a colon")))
            return 0;
        if (!parse_value(p, item, depth + 1)) return 0;
    } while (accept(p, ','));
    return expect(p, close, "unclosed container");
}

static int parse_value(Parser *p, Json *v, int depth) {
    skip_space(p);
    switch (*p->at) {
    case 'n': return parse_word(p, v, "null", JSON_NULL, 0);
    case 't': return parse_word(p, v, "true", JSON_BOOL, 1);
    case 'f': return parse_word(p, v, "false", JSON_BOOL, 0);
    case '[': return parse_items(p, v, JSON_ARRAY, ']', depth);
    case '{': return parse_items(p, v, JSON_OBJECT, '}', depth);
    case '"': v->type = JSON_STRING; return parse_string(p, &v->text);
    default: return parse_number(p, v);
    }
}

Json *json_parse(const char *text, JsonError *error) {
    Parser p = {text, text, error};
    Json *root = new_value();
    *error = (JsonError){0};
    if (parse_value(&p, root, 0) && expect(&p, '\0', "trailing text")) return root;
    json_free(root);
    return NULL;
}

void json_free(Json *value) {
    while (value) {
        Json *next = value->next;
        json_free(value->child);
        free(value->key);
        free(value->text);
        free(value);
        value = next;
    }
}

const Json *json_member(const Json *object, const char *key) {
    if (!object || object->type != JSON_OBJECT) return NULL;
    const Json *item = object->child;
    while (item && strcmp(item->key, key)) item = item->next;
    return item;
}

static void new_line(Buffer *out, int indent, int depth) {
    if (indent) buffer_char(out, '\n');
    for (int i = 0; i < indent * depth; i++) buffer_char(out, ' ');
}

static void print_string(Buffer *out, const char *text) {
    buffer_char(out, '"');
    for (; *text; text++) {
        if ((unsigned char)*text < 0x20) {
            buffer_text(out, "\\u");
            buffer_number(out, *text, 16, 4);
            continue;
        }
        if (*text == '"' || *text == '\\') buffer_char(out, '\\');
        buffer_char(out, *text);
    }
    buffer_char(out, '"');
}

static void print_value(Buffer *out, const Json *v, int indent, int depth);

static void print_items(Buffer *out, const Json *v, const char *brackets, int indent, int depth) {
    buffer_char(out, brackets[0]);
    for (const Json *item = v->child; item; item = item->next) {
        new_line(out, indent, depth + 1);
        if (item->key) {
            print_string(out, item->key);
            buffer_text(out, indent ? ": " : ":");
        }
        print_value(out, item, indent, depth + 1);
        if (item->next) buffer_char(out, ',');
    }
    if (v->child) new_line(out, indent, depth);
    buffer_char(out, brackets[1]);
}

static void print_value(Buffer *out, const Json *v, int indent, int depth) {
    switch (v->type) {
    case JSON_NULL: buffer_text(out, "null"); break;
    case JSON_BOOL: buffer_text(out, v->number ? "true" : "false"); break;
    case JSON_INT: buffer_number(out, v->number, 10, 0); break;
    case JSON_STRING: print_string(out, v->text); break;
    case JSON_ARRAY: print_items(out, v, "[]", indent, depth); break;
    case JSON_OBJECT: print_items(out, v, "{}", indent, depth); break;
    }
}

char *json_print(const Json *value, int indent) {
    Buffer out = {0};
    print_value(&out, value, indent, 0);
    return buffer_finish(&out);
}
