"""clang's assembly output: splitting it into functions, parsing those of x86-64, and assembling it again."""
