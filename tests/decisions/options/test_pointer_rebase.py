from pathlib import Path

import pytest

from harness import (
    SiteMatchPolicy,
    compile_with_clang,
    compile_with_policy,
    get_target_flags,
    get_total_size,
    link_and_run,
    optimise_source,
    write_file,
)

STATE = "struct state { long head; char gap[GAP]; long a, b, c, d; }; void note(struct state *);\n"
LIBRARY = """
long step(struct state *s) {
    volatile struct state *v = s;
    v->a += v->head; v->b ^= v->a; v->c -= v->b; note(s); v->d += v->c; v->a ^= v->d; v->b += v->a; v->c ^= v->b;
    return s->a + s->b + s->c + s->d + s->head;
}
"""
MAIN = """
int printf(const char *, ...); long step(struct state *);
void note(struct state *s) { s->head += s->a + 3; s->gap[5]++; }
int main(void) { static struct state s = {7, "", 1, 2, 3, 4}; long x = step(&s); printf("%ld %d\\n", x, s.gap[5]); }
"""
REBASE = SiteMatchPolicy(option="rebase")


@pytest.mark.parametrize("gap", [128, 5000])
@pytest.mark.parametrize("flags", [(), ("-g",)])
def test_rebasing_reduces_size_and_preserves_output(gap, flags):
    flags = ("-Oz", f"-DGAP={gap}", *flags)
    source, main = write_file("step.c", STATE + LIBRARY), write_file("main.c", STATE + MAIN)
    Path("policy.o").write_bytes(compile_with_policy(source, REBASE, "passes", flags).data)
    compile_with_clang(*flags, source)
    assert get_total_size("policy.o") < get_total_size("clang.o")
    assert link_and_run(*flags, "policy.o", main) == link_and_run(*flags, "clang.o", main)


@pytest.mark.parametrize(
    "flags", [("-Oz", "-DGAP=8"), ("-O2", "-DGAP=128"), ("-Oz", "-DGAP=128", *get_target_flags("aarch64-linux-gnu"))]
)
def test_no_site_for_short_offsets_speed_levels_or_other_targets(flags):
    assert not optimise_source(STATE + LIBRARY, REBASE, "passes", flags=flags).yeses


@pytest.mark.parametrize("result", ["long", "void *"], ids=["direct", "cast"])
def test_rebasing_a_stack_argument_preserves_the_tail_call(result):
    parameters = "long b, long c, long d, long e, long f, struct state *s"
    loop = f"""
    {result} again(long n, {parameters});
    long spin(long n, {parameters}) {{
        volatile struct state *v = s; v->a += n; v->b += v->a; v->c ^= v->b;
        return (long)again(n - 1, b, c, d, e, f, s);
    }}
    """
    main = f"""
    int printf(const char *, ...); _Noreturn void exit(int); long spin(long n, {parameters});
    __attribute__((noinline)) {result} again(long n, {parameters}) {{
        if (!n) {{ printf("%ld\\n", s->a); exit(0); }}
        return ({result})spin(n, b, c, d, e, f, s);
    }}
    int main(void) {{ static struct state s; spin(5000000, 0, 0, 0, 0, 0, &s); }}
    """
    flags = ("-Oz", "-DGAP=128")
    source, main = write_file("spin.c", STATE + loop), write_file("main.c", STATE + main)
    result = compile_with_policy(source, REBASE, "passes", flags)
    assert result.yeses
    Path("policy.o").write_bytes(result.data)
    assert link_and_run(*flags, "policy.o", main) == link_and_run(*flags, source, main)
