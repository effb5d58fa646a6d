/* Renders Markdown as HTML. */
#include "cmark-gfm.h"
#include "embedded.h"
#include "markdown.h"
/* This generated lexer would dominate the size of the project, so it counts as part of the driver. */
#include "scanners.c"

enum { SIZE = 5000 };

int main(void) {
    static char text[2 * SIZE];
    for (int round = 0; round < 2; round++) {
        int options = round ? CMARK_OPT_SMART | CMARK_OPT_UNSAFE | CMARK_OPT_VALIDATE_UTF8 : CMARK_OPT_DEFAULT;
        char *html = cmark_markdown_to_html(text, expand_pattern(text, SIZE, MARKDOWN_PATTERN), options);
        REQUIRE(!strncmp(html, "<h2>", 4));
        record_bytes(html, strlen(html));
        free(html);
    }
    return report();
}
