/* Parses pipelined HTTP requests and responses that arrive in segments, and the requests' URLs. */
#include "embedded.h"
#include "vendor/http-parser/http_parser.h"

enum { SIZE = 5000, READ_COUNT = 4, MAX_SEGMENT_SIZE = 500 };

static const char *const patterns[] = {
    [HTTP_REQUEST] = "GET /$/$.html?$=%#$ HTTP/1.1\r\nHost: $.test\r\nUser-Agent: $/%\r\nConnection: keep-alive\r\n\r\n"
                     "POST http://$@$.test:80/$ HTTP/1.1\r\nContent-Length: 4\r\nCookie: $=%; $=$\r\n\r\nmode",
    [HTTP_RESPONSE] = "HTTP/1.1 200 OK\r\nServer: $\r\nTransfer-Encoding: chunked\r\nX-$: ^\r\n\r\n2\r\non\r\n0\r\n\r\n"
                      "HTTP/1.1 404 Not Found\r\nETag: \"%%\"\r\nContent-Length: 0\r\n\r\n",
};
static int message_count;

static int record_field(http_parser *parser, const char *data, size_t size) { return record(size), 0; }
static int count_message(http_parser *parser) { return message_count++, !http_should_keep_alive(parser); }

static int record_url(http_parser *parser, const char *data, size_t size) {
    struct http_parser_url url;
    http_parser_url_init(&url);
    return record(http_parser_parse_url(data, size, 0, &url) ? 0 : url.field_set + url.port), 0;
}

int main(void) {
    static const http_parser_settings settings = {.on_url = record_url,
                                                  .on_header_value = record_field,
                                                  .on_body = record_field,
                                                  .on_message_complete = count_message};
    static char text[2 * SIZE];
    for (int type = HTTP_REQUEST; type <= HTTP_RESPONSE; type++) {
        size_t size = expand_pattern(text, SIZE, patterns[type]);
        for (int read = 0; read < READ_COUNT; read++) {
            http_parser parser;
            http_parser_init(&parser, type);
            for (size_t offset = 0, length; offset < size; offset += length) {
                length = 1 + random_below(size - offset < MAX_SEGMENT_SIZE ? size - offset : MAX_SEGMENT_SIZE);
                REQUIRE(http_parser_execute(&parser, &settings, text + offset, length) == length);
            }
        }
    }
    REQUIRE(message_count > 0);
    return report();
}
