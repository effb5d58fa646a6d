/* Markdown arrives from an interrupt, a byte at a time as from a serial port, and leaves as HTML and as Markdown. */
#include <stdlib.h>

#include "board.h"
#include "cmark-gfm.h"

static const char message[] =
    "Pump station\n============\n\n"
    "The *inlet* is **open**, and `valve[2]` isn't -- see the [manual] or <https://example.com/a?b&c>.\n\n"
    "## Checks &copy; &#955;\n\n"
    "1. Pressure, which must stay \"below\" 4 bar...\n"
    "2. Flow\n   - in: 12 l/s\\\n     at 20 \xc2\xb0" "C\n   - out: ![gauge](flow.png 'Flow')\n\n"
    "> Stop the pump <b>before</b> you open the ***lid***, however short the job, and lock the switch.\n\n"
    "```c\nif (level < 3 && !manual) start();\n```\n\n"
    "    indented\tcode\n\n<div>\nraw\n</div>\n\n---\n\n"
    "[MANUAL]: /docs/pump%20one \"The manual\"\n";

static volatile char ring[64];
static volatile unsigned sent, taken;

int on_tick(void) {
    if (sent - taken < sizeof ring) {
        ring[sent % sizeof ring] = message[sent];
        sent++;
    }
    return sent < sizeof message;
}

static char receive(void) {
    while (taken == sent) {}
    char byte = ring[taken % sizeof ring];
    taken++;
    return byte;
}

static void print_and_free(char *text) {
    print(text);
    free(text);
}

int main(void) {
    const int options = CMARK_OPT_SMART | CMARK_OPT_UNSAFE | CMARK_OPT_VALIDATE_UTF8;
    cmark_parser *parser = cmark_parser_new(options);
    start_timer();
    for (char byte; (byte = receive());) cmark_parser_feed(parser, &byte, 1);
    cmark_node *document = cmark_parser_finish(parser);
    print_and_free(cmark_render_html(document, options, NULL));
    print_and_free(cmark_render_commonmark(document, options, 60));
    cmark_node_free(document);
    cmark_parser_free(parser);
    return 0;
}
