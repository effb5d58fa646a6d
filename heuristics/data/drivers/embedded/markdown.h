/* Markdown for `expand_pattern`, with each common kind of block and span. */
#define MARKDOWN_PATTERN                                                                                          \
    "## $ $\n\n^ *$ $* and **$** `$(%)` ^\n[$](/$?page=% \"$\") &copy; \"$\" -- <b>$</b> ![$][manual] \\* "       \
    "<https://$.test>\n\n- ^\n- $ _$_\n  1. $\n  2. $\n\n> ^\n> $\n\n```c\n$ < %;\n```\n\n    $ & $\n\n$\n===\n\n" \
    "---\n\n<div>\n$\n</div>\n\n| $ | $ |\n| --- | :-: |\n| % | ~~$~~ |\n\n[manual]: /$ \"$\"\n\n"
