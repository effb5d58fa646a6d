/* Renders Markdown as HTML, and reformats it. */
#include "cmark-gfm.h"
#include "driver.h"
/* The project leaves this generated lexer out, but cannot run without it. */
#include "scanners.c"

enum { SIZE = 30000, ROUNDS = 48 };

static size_t write_markdown(char *text) {
    static const char *const blocks[] = {"\n\n", "\n\n", "\n\n## ", "\n- ", "\n- ", "\n  1. ", "\n\n> ", "\n\n    "};
    static const char *const spans[][2] = {
        {"", ""}, {"", ""}, {"", ""}, {"*", "*"}, {"**", "**"}, {"`", "`"}, {"[", "](/guide?page=2&x)"},
        {"[", "][manual]"}, {"<b>", "</b>"}, {"\"", "\" &copy;"},
    };
    char *end = stpcpy(text, "[manual]: /manual \"The manual\"\n");
    while (end < text + SIZE) {
        end = stpcpy(end, blocks[random_below(sizeof blocks / sizeof *blocks)]);
        for (uint32_t sentences = 1 + random_below(3); sentences; sentences--) {
            const char *const *span = spans[random_below(sizeof spans / sizeof *spans)];
            end = stpcpy(append_sentence(stpcpy(end, span[0])), span[1]);
            *end++ = random_below(3) ? ' ' : '\n';
        }
    }
    return (size_t)(end - text);
}

static void record_and_free(char *rendered) {
    require(rendered && *rendered, "rendering");
    record_bytes(rendered, strlen(rendered));
    free(rendered);
}

/* The project's own `main` needs this from the extensions, which are not among its sources. */
void cmark_gfm_core_extensions_ensure_registered(void) {}

/* A second `main` would not link, so this runs before the project's own and exits. */
__attribute__((constructor)) static void drive(void) {
    static char text[SIZE + 4 * LONGEST_SENTENCE];
    size_t length = write_markdown(text);
    for (int round = 0; round < ROUNDS; round++) {
        int options = round % 2 ? CMARK_OPT_SMART : CMARK_OPT_DEFAULT;
        cmark_node *document = cmark_parse_document(text, length, options);
        record_and_free(cmark_render_html(document, options, NULL));
        if (round % 4 == 0) record_and_free(cmark_render_commonmark(document, options, 80));
        cmark_node_free(document);
    }
    exit(report());
}
