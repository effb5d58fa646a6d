/* Renders Markdown as HTML, with typographic punctuation. */
#include "embedded.h"
#include "markdown.h"
#include "misaka/hoedown/html.h"

enum { SIZE = 5000, MAX_NESTING = 16 };

int main(void) {
    static char text[2 * SIZE];
    for (int round = 0; round < 2; round++) {
        hoedown_renderer *renderer = hoedown_html_renderer_new(round ? HOEDOWN_HTML_USE_XHTML : 0, 0);
        hoedown_document *document = hoedown_document_new(renderer, HOEDOWN_EXT_BLOCK | HOEDOWN_EXT_SPAN, MAX_NESTING);
        hoedown_buffer *html = hoedown_buffer_new(SIZE), *output = hoedown_buffer_new(SIZE);
        hoedown_document_render(document, html, (uint8_t *)text, expand_pattern(text, SIZE, MARKDOWN_PATTERN));
        REQUIRE(strstr(hoedown_buffer_cstr(html), "<table>"));
        hoedown_html_smartypants(output, html->data, html->size);
        record_bytes(output->data, output->size);
        hoedown_buffer_free(html);
        hoedown_buffer_free(output);
        hoedown_document_free(document);
        hoedown_html_renderer_free(renderer);
    }
    return report();
}
