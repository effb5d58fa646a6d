/* Compiles a style sheet in each output style, with a source map, and reports a syntax error. */
#include <sass.h>

#include "../embedded/embedded.h"

static const char style_sheet[] =
    "$base: #336699; $sizes: (small: 4px, large: 2.5em);\n"
    "@function double($value) { @return $value * 2; }\n"
    "@mixin frame($color: red) { border: 1px solid darken($color, 10%); @content; }\n"
    "%plain { margin: 0; &:hover > a { color: mix($base, white, 30%); } }\n"
    "@each $name, $size in $sizes { .box-#{$name} { @extend %plain; width: double($size); } }\n"
    "@for $i from 1 through 3 { li:nth-child(#{$i}) { @include frame($base) { top: percentage($i / 4); } } }\n"
    "nav { @media (min-width: 40em) { content: to-upper-case('menu') + str-length('abc'); } }\n";

static void compile_text(const char *text, int style, int expected_status, const char *expected_part) {
    struct Sass_Data_Context *data = sass_make_data_context(sass_copy_c_string(text));
    struct Sass_Context *context = sass_data_context_get_context(data);
    struct Sass_Options *options = sass_context_get_options(context);
    sass_option_set_output_style(options, style);
    sass_option_set_source_map_embed(options, style == SASS_STYLE_EXPANDED);
    int status = sass_compile_data_context(data);
    const char *output = status ? sass_context_get_error_text(context) : sass_context_get_output_string(context);
    REQUIRE(status == expected_status && strstr(output, expected_part));
    record_bytes(output, strlen(output));
    sass_delete_data_context(data);
}

int main(void) {
    for (int style = SASS_STYLE_NESTED; style <= SASS_STYLE_COMPRESSED; style++)
        compile_text(style_sheet, style, 0, "MENU3");
    compile_text("a { width: 1px + 1s; }", SASS_STYLE_NESTED, 1, "Incompatible units");
    return report();
}
