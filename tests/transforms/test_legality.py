"""Legality of merging and outlining. Each case differs in one property from a pair of functions that is merged."""

import re

import pytest

from harness import apply_sharing, create_zero_overhead_costs
from heuristics.decisions.merge import Fuse, Merge
from heuristics.decisions.outline import Outline

pytestmark = pytest.mark.slow

DECLARATIONS = """
declare void @use(i32)
declare void @other(i32)
declare void @escape(ptr)
declare i32 @next(ptr, i32)
declare i32 @save(ptr) returns_twice
declare i32 @first_personality(...)
declare i32 @second_personality(...)
declare ptr @llvm.returnaddress(i32)
declare void @llvm.va_start(ptr)
declare void @llvm.lifetime.start.p0(ptr)
declare void @llvm.lifetime.end.p0(ptr)
"""
COMMON_CODE = "call void @use(i32 %x)\ncall void @use(i32 7)\ncall void @escape(ptr %p)\n"
MERGE, OUTLINE = Merge(costs=create_zero_overhead_costs), Outline(costs=create_zero_overhead_costs)


def define_function(name, middle="", *, prefix="", attributes="", parameters="ptr %p, i32 %x", end="ret i32 %x"):
    body = f"entry:\n{COMMON_CODE}{middle}\n{COMMON_CODE}{end}"
    return f"define {prefix} i32 @{name}({parameters}) {attributes} {{\n{body}\n}}\n"


def define_pair(middle="", second_middle=None, extra_ir="", **options):
    functions = (
        define_function("f", middle, **options),
        define_function("g", middle if second_middle is None else second_middle, **options),
    )
    return "".join((DECLARATIONS, *functions, extra_ir))


def define_caller(name, callee, convention=""):
    return f"define i32 @{name}(ptr %p) {{\n%r = call {convention} i32 @{callee}(ptr %p, i32 1)\nret i32 %r\n}}\n"


def get_shared_code(result):
    return "".join(re.findall(r"^define[^\n]*@(?:merged|outlined|__heur).*?^}", result.text, re.MULTILINE | re.DOTALL))


def test_an_address_with_a_wide_vector_of_indices_is_merged():
    address = "%v = getelementptr i8, ptr null, <4 x i64> <i64 1, i64 2, i64 4, i64 8>\nstore <4 x ptr> %v, ptr @slots"
    assert apply_sharing(define_pair(address, extra_ir="@slots = global [4 x ptr] zeroinitializer"), MERGE).yeses


def test_baseline_pair_is_merged_and_outlined():
    assert "@use" not in apply_sharing(define_pair(), MERGE).body("f")
    assert "@use" not in apply_sharing(define_pair(), OUTLINE).body("g")


@pytest.mark.parametrize(("attribute", "address_count"), [("", 2), ("unnamed_addr", 1)])
def test_significant_addresses_remain_distinct(attribute, address_count):
    result = apply_sharing(
        define_pair(prefix="internal", attributes=attribute, extra_ir="@table = global [2 x ptr] [ptr @f, ptr @g]"),
        MERGE,
    )
    assert result.yeses
    assert len(set(re.findall(r"ptr (@[\w.]+)", re.search("@table.*", result.text)[0]))) == address_count


@pytest.mark.parametrize(("linkage", "expected_count"), [("weak", 1), ("linkonce", 1), ("", 1), ("internal", 0)])
def test_calls_to_interposable_or_external_members_are_not_redirected(linkage, expected_count):
    result = apply_sharing(
        define_pair(prefix=linkage, extra_ir=define_caller("a", "f") + define_caller("b", "g")), MERGE
    )
    assert result.yeses
    assert result.body("b").count("@g(") == expected_count


@pytest.mark.parametrize(
    ("extra_member", "expected_count"), [("@guard = linkonce_odr global i32 0, comdat($f)", 1), ("", 0)]
)
def test_a_comdat_keeps_all_its_members(extra_member, expected_count):
    extra_ir = f"$f = comdat any\n$g = comdat any\n{extra_member}\n" + define_caller("a", "f") + define_caller("b", "g")
    result = apply_sharing(define_pair(prefix="linkonce_odr", attributes="comdat", extra_ir=extra_ir), MERGE)
    assert result.text.count("define linkonce_odr i32 @f(") == expected_count


@pytest.mark.parametrize(("callee", "linkage"), [("@other", "linkonce_odr hidden"), ("@local", "internal")])
def test_code_shared_by_odr_functions_is_linkonce_unless_it_uses_a_local_symbol(callee, linkage):
    local_function = "define internal void @local(i32 %x) {\nret void\n}"
    result = apply_sharing(
        define_pair(f"call void {callee}(i32 1)", extra_ir=local_function, prefix="linkonce_odr"), OUTLINE
    )
    (shared_function,) = (text for text in get_shared_code(result).split("define ") if f"{callee}(" in text)
    assert shared_function.startswith(linkage)


@pytest.mark.parametrize("decision", [MERGE, OUTLINE], ids=["merge", "outline"])
@pytest.mark.parametrize(
    "ir",
    [
        define_pair(attributes='section ".text.startup"'),
        define_pair(attributes='"cmse_nonsecure_entry"'),
        define_pair(attributes="alwaysinline"),
        define_pair("%saved = call i32 @save(ptr %p)"),
        define_pair("%saved = call i32 %p(ptr %p) returns_twice"),
        define_pair("indirectbr ptr %p, [label %target]\ntarget:"),
        define_pair(
            "br label %target\ntarget:",
            extra_ir="@labels = global [2 x ptr] [ptr blockaddress(@f, %target), ptr blockaddress(@g, %target)]",
        ),
    ],
    ids=[
        "section",
        "unknown attribute",
        "always inline",
        "setjmp",
        "indirect setjmp",
        "computed goto",
        "label address",
    ],
)
def test_ineligible_functions_are_not_rewritten(ir, decision):
    assert not apply_sharing(ir, decision).yeses


@pytest.mark.parametrize(
    "ir",
    [
        define_pair(prefix="preserve_allcc"),
        define_pair(parameters="ptr byval([4 x i64]) %p, i32 %x"),
        define_pair(parameters="ptr nest %p, i32 %x"),
        define_pair(parameters="ptr %p, i32 %x, ..."),
    ],
    ids=["convention", "byval", "nest", "varargs"],
)
def test_function_that_cannot_forward_its_arguments_is_not_merged(ir):
    assert not apply_sharing(ir, MERGE).yeses


@pytest.mark.parametrize(
    ("ir", "immovable"),
    [
        (define_pair(end="%r = musttail call i32 @next(ptr %p, i32 %x)\nret i32 %r"), "musttail"),
        (define_pair("%from = call ptr @llvm.returnaddress(i32 0)\ncall void @escape(ptr %from)"), "returnaddress"),
        (define_pair("call void @llvm.va_start(ptr %p)", parameters="ptr %p, i32 %x, ..."), "va_start"),
        (define_pair("%buffer = alloca i8, i32 %x\ncall void @escape(ptr %buffer)"), "alloca"),
        (define_pair('call void asm sideeffect "nop", ""()'), "asm"),
        (define_pair("call void @other(i32 1) nomerge"), "@other"),
        (define_pair("call void @llvm.trap() nomerge"), "@llvm.trap"),
        (define_pair("notail call void @other(i32 1)"), "@other"),
        (define_pair('call void %p() [ "kcfi"(i32 5) ]'), "kcfi"),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_immovable_instruction_remains_in_its_function(ir, immovable):
    assert not apply_sharing(ir, MERGE).yeses
    result = apply_sharing(ir, OUTLINE)
    assert result.yeses
    assert immovable in result.body("f")
    assert immovable in result.body("g")


def test_a_thunk_keeps_the_extension_of_its_arguments():
    result = apply_sharing(define_pair(parameters="ptr %p, i32 signext %x"), MERGE)
    assert re.search(r"call i32 @merged\S+\(ptr %\d, i32 signext %\d\)", result.body("g"))


def test_functions_with_different_target_features_share_no_code():
    ir = DECLARATIONS + define_function("f", attributes='"target-features"="+avx2"') + define_function("g")
    assert not apply_sharing(ir, MERGE).yeses
    assert len({*re.findall(r"@outlined[\w.]+", apply_sharing(ir, OUTLINE).text)}) == 2


def test_allocas_keep_their_lifetime_markers():
    slot = """%slot = alloca [64 x i8]
        call void @llvm.lifetime.start.p0(ptr %slot)
        call void @escape(ptr %slot)
        call void @llvm.lifetime.end.p0(ptr %slot)"""
    for text in (
        get_shared_code(apply_sharing(define_pair(slot), MERGE)),
        apply_sharing(define_pair(slot), OUTLINE).body("f"),
    ):
        assert re.findall(r"alloca|lifetime\.\w+", text) == ["alloca", "lifetime.start", "lifetime.end"]


def test_fused_arms_keep_separate_lifetime_markers():
    def define_arm(slot):
        return f"{slot}_arm:\ncall void @llvm.lifetime.start.p0(ptr %{slot})\n{COMMON_CODE * 2}ret void\n"

    head = "%a = alloca i64\n%b = alloca i64\nbr i1 %c, label %a_arm, label %b_arm"
    ir = f"{DECLARATIONS}define void @f(ptr %p, i32 %x, i1 %c) {{\n{head}\n{define_arm('a')}{define_arm('b')}}}"
    result = apply_sharing(
        ir.replace("ret void", "call void @escape(ptr %a)\ncall void @escape(ptr %b)\nret void"),
        Fuse(costs=create_zero_overhead_costs),
    )
    assert result.yeses
    assert len(set(re.findall(r"lifetime.start.p0\(ptr (%\d+)", result.body("f")))) == 2


def test_functions_with_different_personalities_are_not_merged():
    def define_with_landing_pad(name, personality):
        middle = "invoke void @use(i32 1) to label %normal unwind label %pad\npad:\n"
        middle += "%thrown = landingpad {ptr, i32} cleanup\ncall void @other(i32 2)\nresume {ptr, i32} %thrown\nnormal:"
        return define_function(name, middle, attributes=f"personality ptr @{personality}")

    assert "invoke" in get_shared_code(
        apply_sharing(
            DECLARATIONS
            + define_with_landing_pad("f", "first_personality")
            + define_with_landing_pad("g", "first_personality"),
            MERGE,
        )
    )
    mismatched_ir = (
        DECLARATIONS
        + define_with_landing_pad("f", "first_personality")
        + define_with_landing_pad("g", "second_personality")
    )
    assert not apply_sharing(mismatched_ir, MERGE).yeses
    assert "invoke" not in get_shared_code(apply_sharing(mismatched_ir, OUTLINE))


@pytest.mark.parametrize("decision", [MERGE, OUTLINE], ids=["merge", "outline"])
@pytest.mark.parametrize(
    "special",
    [
        "store volatile i32 %x, ptr %p, align 4",
        "store atomic i32 %x, ptr %p seq_cst, align 4",
    ],
)
def test_volatile_or_atomic_store_does_not_match_a_plain_store(special, decision):
    result = apply_sharing(define_pair("store i32 %x, ptr %p, align 4", special), decision)
    assert result.yeses
    assert result.text.count("store ") == 2


@pytest.mark.parametrize(
    ("plain", "special"),
    [
        ("call void @other(i32 1)", 'call void @other(i32 1) "unknown-attribute"'),
        ("call void @other(i32 1)", 'call void @other(i32 "unknown-attribute" 1)'),
        ("call void @other(i32 1)", "call void @other(i32 inreg 1)"),
        ("store i32 %x, ptr %p", "store i32 %x, ptr %p, !unknown.metadata !{}"),
        ("%y = fneg float 1.0", "%y = fneg arcp float 1.0"),
    ],
)
def test_an_unknown_attribute_flag_or_metadata_makes_instructions_differ(plain, special):
    assert apply_sharing(define_pair(plain), MERGE).yeses[0].option == "identical"
    assert apply_sharing(define_pair(plain, special), MERGE).yeses[0].option == "aligned"


@pytest.mark.parametrize(("attribute", "direct_call_count"), [("!kcfi_type !{i32 5}", 1), ("", 0)])
def test_a_call_stays_direct_where_indirect_calls_are_checked(attribute, direct_call_count):
    callees = "define void @first(i32) {\nret void\n}\ndefine void @second(i32) {\nret void\n}\n"
    result = apply_sharing(
        define_pair("call void @first(i32 1)", "call void @second(i32 1)", callees, attributes=attribute), MERGE
    )
    assert get_shared_code(result).count("call void @second") == direct_call_count
    assert result.text.count("!kcfi_type") == 2 * direct_call_count


@pytest.mark.parametrize("decision", [MERGE, OUTLINE], ids=["merge", "outline"])
def test_merge_intersects_flags_attributes_and_metadata(decision):
    def create_middle(flags, tag, attribute):
        return f"""%sum = add {flags} i32 %x, %x
            %old = load i32, ptr %p, !tbaa !{tag}, !noalias !{{!6}}
            call void @other(i32 {attribute} %old)
            store i32 %sum, ptr %p, !tbaa !3"""

    tags = '!0 = !{!"root"}\n!1 = !{!"int", !0}\n!2 = !{!"long", !0}\n!3 = !{!1, !1, i64 0}\n!4 = !{!2, !2, i64 0}\n'
    tags += '!5 = !{!"domain"}\n!6 = !{!"scope", !5}'
    text = get_shared_code(
        apply_sharing(define_pair(create_middle("nuw nsw", 3, "noundef"), create_middle("nsw", 4, ""), tags), decision)
    )
    assert "add nsw i32" in text
    assert re.search(r"load i32, ptr %\d+, align 4\n", text)
    assert re.search(r"store .* !tbaa", text)
    assert "noundef" not in text


def test_a_loop_of_one_block_can_end_a_region():
    loop = """br label %loop\nloop:\n%i = phi i32 [0, %entry], [%j, %loop]\ncall void asm "", ""()
        call void @other(i32 %i)\n%j = add i32 %i, 1\n%more = icmp ult i32 %j, %x
        br i1 %more, label %loop, label %exit\nexit:"""
    result = apply_sharing(define_pair(loop), OUTLINE)
    assert "phi" in result.body("f")
    assert "icmp" not in result.body("f")


def test_address_may_be_live_out_of_one_region_and_defined_outside_another():
    address, region = "%a = getelementptr i8, ptr %p, i64 8\n", "call void @escape(ptr %a)\n" + COMMON_CODE
    branch = "%c = icmp eq i32 %x, 0\nbr i1 %c, label %left, label %right\n"
    live_out_address = (
        f"{branch}left:\n{address}{region}br label %right\nright:\n%q = phi ptr [%a, %left], [null, %entry]"
    )
    external_address = (
        f'{address}{branch}left:\n{region}br label %end\nright:\ncall void asm "", "r"(ptr %a)\nbr label %end\nend:'
    )
    ir = define_pair(live_out_address + '\ncall void asm "", "r"(ptr %q)', external_address)
    assert "getelementptr" in get_shared_code(apply_sharing(ir, OUTLINE))


def test_allocas_with_and_without_lifetime_markers_are_not_merged():
    slot, marker = (
        "%slot = alloca i64\n{}\ncall void @escape(ptr %slot)",
        "call void @llvm.lifetime.start.p0(ptr %slot)",
    )
    assert get_shared_code(apply_sharing(define_pair(slot.format(marker), slot.format("")), MERGE)).count("alloca") == 2


@pytest.mark.parametrize(
    "operation",
    [
        "call void @llvm.memset.p0.i64(ptr %p, i8 0, i64 {}, i1 false)",
        "%v = udiv i32 %x, {}\ncall void @other(i32 %v)",
        "%w = load i128, ptr %p\n%v = shl i128 %w, {}\nstore i128 %v, ptr %p",
    ],
    ids=["memset", "division", "wide shift"],
)
def test_constant_is_not_parameterized_if_that_may_need_a_libcall(operation):
    extra_ir = "declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)"
    text = get_shared_code(apply_sharing(define_pair(operation.format(13), operation.format(29), extra_ir), MERGE))
    assert len(re.findall(r"(?:memset|udiv|shl).* (?:13|29)\b", text)) == 2


def test_noinline_call_still_targets_the_thunk():
    extra_ir = define_caller("a", "f").replace("1)", "1) noinline") + define_caller("b", "g")
    assert "@f(" in apply_sharing(define_pair(prefix="internal", extra_ir=extra_ir), MERGE).body("a")
