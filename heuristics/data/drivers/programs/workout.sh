# Usage: workout.sh PROJECT EXECUTABLE. Runs a project's own command-line program on generated input.
set -eu
executable=$(realpath "$2")
directory=$(mktemp -d)
trap 'rm -r "$directory"' EXIT
cd "$directory"
awk 'BEGIN { for (i = 1; i <= 3000; i++) printf "w%d%s", i * i % 97 % (1 + i % 41), i % 10 ? " " : "\n" }' > words

case $1 in
brotli)
    for quality in 0 1 4 9 11; do
        "$executable" -f -q $quality words
        "$executable" -d -c words.br | cmp - words
        cksum words.br
    done ;;
cmark)
    printf '\n# A *title*\n\n- [x] ~~done~~ &copy; www.example.org[^1]\n\n| a | b |\n|--|-:|\n| `c` | <b>d</b> |\n\n[^1]: "e"\n' > page
    for format in html xml man commonmark plaintext latex; do
        "$executable" --to $format --smart --width 60 -e table -e strikethrough -e autolink -e tasklist -e footnotes words page
    done ;;
crfsuite)
    awk '{ for (i = 2; i <= NF; i++) print "L" length($i) "\t" $i "\tprevious=" $(i - 1); print "" }' words > items
    for algorithm in lbfgs l2sgd ap pa arow; do
        "$executable" learn -a $algorithm -p max_iterations=5 -m model items > log
        "$executable" tag -m model items | cksum
    done
    "$executable" dump model ;;
fasttext)
    export MALLOC_PERTURB_=255  # Zeroes the heap: fastText reads uninitialised memory.
    awk '{ print "__label__" length($1), $0 }' words > labelled
    for mode in skipgram supervised; do
        "$executable" $mode -input labelled -output model -thread 1 -epoch 2 -dim 8 -bucket 999 -verbose 0
        cksum model.vec
    done
    "$executable" test model.bin labelled ;;
ninja)
    printf 'rule sort\n  command = sort $in > $out\nbuild a: sort words\nbuild b: sort a words\n' > build.ninja
    "$executable" -j 1 --quiet
    cksum b
    "$executable" -n
    "$executable" -t commands
    "$executable" -t clean ;;
esac
