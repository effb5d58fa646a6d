"""How large is a decisions file, and how much of its saving survives another checkout and ten small edits?

Give it a run of one corpus project, such as that of `heuristics search lua --budget 150 --out runs/lua`.
"""

import argparse
import re
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from random import Random

import heuristics as hx

EDIT_COUNT = 10
# Each is a pattern for a line inside a function, and its replacement.
EDITS = (
    (r"(?m)^(  )(return\b.*;)$", r"\1if (edit_flag) edit_flag = 0;\n\1\2"),  # a new branch
    (r"(?m)^(  )(\w+\(.*\);)$", r"\1\2\n\1\2"),  # a repeated call
    (r"(?m)^(  +if \(.*[<>=]= )(\d+)\)", r"\1\2 + 1)"),  # another constant
)


def copy_project(project, directory):
    """Return `project` with its sources copied into `directory`."""
    root = project.sources[0].directory
    shutil.copytree(root, directory)

    def move(text):
        return text.replace(root, str(directory))

    sources = (
        replace(source, path=move(source.path), directory=str(directory), flags=tuple(map(move, source.flags)))
        for source in project.sources
    )
    return replace(project, sources=tuple(sources))


def apply_edits(project, random):
    """Edit `EDIT_COUNT` different files of `project`, each at one random line."""
    paths = [Path(source.path) for source in project.sources]
    random.shuffle(paths)
    for index in range(EDIT_COUNT):
        pattern, replacement = EDITS[index % len(EDITS)]
        paths.remove(path := next(path for path in paths if re.search(pattern, path.read_text())))
        match = random.choice(list(re.finditer(pattern, text := path.read_text())))
        declaration = "static volatile int edit_flag;\n" * ("edit_flag" in replacement)
        path.write_text(declaration + text[: match.start()] + match.expand(replacement) + text[match.end() :])


def report(title, sizes):
    """Print the result `sizes`, and return the bytes saved."""
    before, after = sizes.total_before.item(), sizes.total_after.item()
    matched_percent = hx.headline(sizes).get("decisions_matched", 100)
    print(f"{title}: {before} to {after} bytes, with {matched_percent}% of the decisions", flush=True)
    return before - after


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=hx.Run)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    searched_saving = report("Searched", options.run.results)
    with tempfile.TemporaryDirectory() as directory:
        (path,) = hx.export(options.run, "decisions", Path(directory, "decisions.json"))
        print(f"The decisions file has {path.stat().st_size} bytes")
        project = copy_project(hx.corpus(options.run.results.index.item())[0], Path(directory, "checkout"))
        report("Another checkout", hx.evaluate(path, project, jobs=options.jobs))
        apply_edits(project, Random(options.seed))
        saving = report(f"After {EDIT_COUNT} edits", hx.evaluate(path, project, jobs=options.jobs))
    print(f"{saving / searched_saving:.1%} of the saving is kept")


if __name__ == "__main__":
    main()
