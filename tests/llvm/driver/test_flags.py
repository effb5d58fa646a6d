import re

from harness import LIBRARY, compile_with_clang, get_output, run_launcher, write_file
from heuristics.llvm.driver.flags import get_back_end_flags, parse_command


def test_option_value_is_not_parsed_as_input():
    arguments = "-include a.c -MF b.c -c x.c -o y.c -I z.c"
    command = parse_command(arguments.split())
    assert command == (("x.c",), ("-include", "a.c", "-I", "z.c"))


def test_every_flag_with_a_separate_value_in_clangs_help_consumes_it():
    flags = re.findall(r"^  (-[^\s=<]+) <", get_output("clang", "--help-hidden"), re.MULTILINE)
    assert "-meabi" in flags
    assert [flag for flag in flags if parse_command([flag, "value", "x.c"]).inputs != ("x.c",)] == []


def test_comma_separated_assembler_flags_reach_the_object():
    arguments = ["-Oz", "-Wa,--crel,--allow-experimental-crel", write_file("x.c", LIBRARY)]
    assert run_launcher(["--stock"], *arguments) == (compile_with_clang(*arguments), "")
    assert ".crel.text" in get_output("llvm-readelf", "--sections", "ours.o")


def test_back_end_flags_exclude_preprocessor_flags():
    assert get_back_end_flags(["-D", "X", "-target", "mipsel", "-std=c11", "-fPIC"]) == ("-target", "mipsel", "-fPIC")
