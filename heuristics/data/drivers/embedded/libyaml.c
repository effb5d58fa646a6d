/* Loads a configuration file as a document, and writes it again. */
#include "embedded.h"
#include "yaml.h"

enum { SIZE = 5000 };

static const char pattern[] =
    "- name: $ # $\n  limits: {low: -%, high: %.%, unit: '$''s'}\n  pins: [%, %, $]\n"
    "  note: >\n    ^\n    $\n  script: |\n    $ $\n    $\n  label: \"$\\t\\u00e9 $\"\n"
    "  driver: !!map\n    bus: &bus$%% $\n    modes:\n      - $ $\n      - ? $\n        : %\n";

int main(void) {
    static char text[2 * SIZE];
    static unsigned char output[4 * SIZE];
    size_t size = expand_pattern(text, SIZE, pattern), output_size;
    yaml_parser_t parser;
    yaml_emitter_t emitter;
    yaml_document_t document;
    REQUIRE(yaml_parser_initialize(&parser) && yaml_emitter_initialize(&emitter));
    yaml_parser_set_input_string(&parser, (unsigned char *)text, size);
    yaml_emitter_set_output_string(&emitter, output, sizeof output, &output_size);
    REQUIRE(yaml_parser_load(&parser, &document));
    REQUIRE(yaml_document_get_root_node(&document)->type == YAML_SEQUENCE_NODE);
    REQUIRE(yaml_emitter_dump(&emitter, &document) && yaml_emitter_close(&emitter));
    yaml_parser_delete(&parser);
    yaml_emitter_delete(&emitter);
    record_bytes(output, output_size);
    return report();
}
