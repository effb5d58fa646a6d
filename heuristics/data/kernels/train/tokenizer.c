/* A state machine that splits source text into tokens. */
#include "../workload.h"

enum { LENGTH = 60000, ROUNDS = 63 };

typedef enum { START, NAME, NUMBER, STRING, ESCAPE, COMMENT, SYMBOL, END } State;

static int is_digit(char c) { return c >= '0' && c <= '9'; }
static int is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

static State next_token(const char **cursor) {
    State state = START;
    for (; **cursor; ++*cursor) {
        char c = **cursor;
        switch (state) {
        case START:
            if (is_letter(c)) state = NAME;
            else if (is_digit(c)) state = NUMBER;
            else if (c == '"') state = STRING;
            else if (c == '#') state = COMMENT;
            else if (c != ' ' && c != '\n') state = SYMBOL;
            break;
        case NAME: if (!is_letter(c) && !is_digit(c)) return NAME; break;
        case NUMBER: if (!is_digit(c) && c != '.') return NUMBER; break;
        case STRING:
            if (c == '\\') state = ESCAPE;
            if (c != '"') break;
            ++*cursor;
            return STRING;
        case ESCAPE: state = STRING; break;
        case COMMENT: if (c == '\n') state = START; break;
        default: if (c != '=') return SYMBOL; break;
        }
    }
    return END;
}

int main(void) {
    static const char *const pieces[] = {
        "if ", "total_2 ", "x", "Index ", "42 ", "3.14159 ", "(", ")", " <= ", " + ", ";\n    ", "\"say \\\"hi\\\"\"",
        "# to be done\n",
    };
    static char text[LENGTH + 32];
    for (char *end = text; end < text + LENGTH; end += strlen(end))
        strcpy(end, pieces[random_below(sizeof pieces / sizeof *pieces)]);
    for (int round = 0; round < ROUNDS; round++) {
        const char *cursor = text;
        for (State kind; (kind = next_token(&cursor)) != END;) record((uint64_t)(cursor - text) << 3 | kind);
    }
    return report();
}
