/* Checks that JSON documents survive a round trip and that malformed ones are rejected. */
#include "json.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int checks, failures;

static int check(int ok, const char *what) {
    checks++;
    if (!ok) failures++, printf("FAILED: %s\n", what);
    return ok;
}

static char *reformat(const char *text, int indent) {
    JsonError error;
    Json *value = text ? json_parse(text, &error) : NULL;
    char *result = value ? json_print(value, indent) : NULL;
    json_free(value);
    return result;
}

static void round_trip(const char *text, const char *expected) {
    char *pretty = reformat(text, 2), *compact = reformat(pretty, 0);
    if (check(compact && !strcmp(compact, expected), text))
        printf("round trip: %zu bytes compact, %zu indented\n", strlen(compact), strlen(pretty));
    free(pretty);
    free(compact);
}

static void rejects(const char *text, const char *message, size_t offset) {
    JsonError error;
    Json *value = json_parse(text, &error);
    check(!value && !strcmp(error.message, message) && error.offset == offset, message);
    json_free(value);
}

int main(void) {
    round_trip(" [1, -20, true, false, null, [ ], { }] ", "[1,-20,true,false,null,[],{}]");
    round_trip("{\"a\" : {\"b\": [\"x\\ty\\\"\"]}}", "{\"a\":{\"b\":[\"x\\u0009y\\\"\"]}}");
    round_trip("\"\\u0041\\u00e9\\u20AC\"", "\"A\xc3\xa9\xe2\x82\xac\"");
    rejects("[1, 2", "unclosed container", 5);
    rejects("{\"a\" 1}", "expected a colon", 5);
    rejects("\"\\u12", "bad hex digit", 5);
    rejects("\"abc", "unterminated string", 4);
    rejects("12345678901", "number too large", 9);
    rejects("[[[[[[[[[1]]]]]]]]]", "nested too deeply", 8);
    rejects("null x", "trailing text", 5);

    JsonError error;
    Json *config = json_parse("{\"window\": {\"width\": 640, \"height\": 480}}", &error);
    const Json *height = json_member(json_member(config, "window"), "height");
    check(height && height->number == 480, "nested member");
    check(!json_member(config, "door"), "missing member");
    json_free(config);
    printf("json: %d checks, %d failed\n", checks, failures);
    return failures != 0;
}
