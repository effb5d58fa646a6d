/* A JSON parser and printer for documents whose numbers are integers. */
#ifndef JSON_H
#define JSON_H
#include <stddef.h>

typedef struct { char *data; size_t length, capacity; } Buffer;

void *checked_realloc(void *block, size_t size);
void buffer_append(Buffer *b, const char *bytes, size_t count);
void buffer_char(Buffer *b, char c);
void buffer_text(Buffer *b, const char *text);
void buffer_number(Buffer *b, long value, unsigned base, int width);
void buffer_utf8(Buffer *b, unsigned code);
char *buffer_finish(Buffer *b);

typedef enum { JSON_NULL, JSON_BOOL, JSON_INT, JSON_STRING, JSON_ARRAY, JSON_OBJECT } JsonType;
typedef struct Json {
    JsonType type;
    long number;
    char *key, *text;
    struct Json *child, *next;
} Json;
typedef struct { const char *message; size_t offset; } JsonError;

/* Returns NULL and fills in the error if the text is malformed. */
Json *json_parse(const char *text, JsonError *error);
/* The caller frees the result. An indent of 0 gives the compact form. */
char *json_print(const Json *value, int indent);
const Json *json_member(const Json *object, const char *key);
void json_free(Json *value);
#endif
