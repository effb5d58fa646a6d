/* Reformats JSON that arrives in segments: indents it, and then minifies the result. */
#include "api/yajl_gen.h"
#include "api/yajl_parse.h"
#include "embedded.h"

enum { SIZE = 10000, SEGMENT_SIZE = 200 };

static int copy_null(void *writer) { return !yajl_gen_null(writer); }
static int copy_boolean(void *writer, int value) { return !yajl_gen_bool(writer, value); }
static int copy_number(void *writer, const char *text, unsigned size) { return !yajl_gen_number(writer, text, size); }
static int copy_string(void *writer, const uint8_t *text, unsigned size) {
    return !yajl_gen_string(writer, text, size);
}
static int open_map(void *writer) { return !yajl_gen_map_open(writer); }
static int close_map(void *writer) { return !yajl_gen_map_close(writer); }
static int open_array(void *writer) { return !yajl_gen_array_open(writer); }
static int close_array(void *writer) { return !yajl_gen_array_close(writer); }

int main(void) {
    static const yajl_callbacks callbacks = {copy_null, copy_boolean, NULL,        NULL,      copy_number, copy_string,
                                             open_map,  copy_string,  close_map, open_array, close_array};
    static char input[2 * SIZE] = "[";
    unsigned size =
        1 + expand_pattern(input + 1, SIZE,
                           "{\"$\": [%, -%.%e2, true, null], /* $ */ \"note\": \"^\\n\\u00e9 \xe2\x82\xac\", "
                           "\"$\": {\"id\": %, \"on\": false}},");
    input[size - 1] = ']';
    const uint8_t *text = (uint8_t *)input;
    for (int is_indented = 1; is_indented >= 0; is_indented--) {
        yajl_gen writer = yajl_gen_alloc(&(yajl_gen_config){is_indented, "  "}, NULL);
        yajl_handle parser = yajl_alloc(&callbacks, &(yajl_parser_config){1, 1}, NULL, writer);
        for (unsigned offset = 0; offset < size; offset += SEGMENT_SIZE)
            yajl_parse(parser, text + offset, size - offset < SEGMENT_SIZE ? size - offset : SEGMENT_SIZE);
        REQUIRE(yajl_parse_complete(parser) == yajl_status_ok && !yajl_gen_get_buf(writer, &text, &size));
        record_bytes(text, size);
        yajl_free(parser);
    }
    return report();
}
