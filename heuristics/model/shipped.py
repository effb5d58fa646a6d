"""The pretrained models that are distributed with the package, and the choice among them."""

from functools import cache
from itertools import product
from pathlib import Path

from heuristics.errors import SetupError
from heuristics.support.package_data import DATA_DIRECTORY
from heuristics.support.schema import SIZE_OBJECTIVE
lazy from heuristics.llvm.driver.clang import Setup
lazy from heuristics.model.model import Model

_MINIMUM_SIZE_LEVEL, _SIZE_LEVEL = "-Oz", "-Os"


def get_shipped_path(
    target: str, level: str = _MINIMUM_SIZE_LEVEL, *, lto: bool = False, profile: bool = False
) -> Path:
    """Return the path of the model for exactly these settings, which may not exist. Its dataset has the same stem."""
    stem = target + ("" if level == _MINIMUM_SIZE_LEVEL else level) + "-lto" * lto + "-profile" * profile
    return DATA_DIRECTORY / "models" / f"{stem}.json"


def list_shipped_paths(target: str) -> list[str]:
    """Return the paths of all models for `target`."""
    return sorted(map(str, get_shipped_path(target).parent.glob(f"{target}[-.]*")))


def _find_shipped_path(target: str, level: str, *, lto: bool = False, profile: bool = False) -> Path | None:
    """Return the path of the model that suits these settings best. A model for -Oz serves -Os, but no faster level."""
    levels = (level, _MINIMUM_SIZE_LEVEL) if level == _SIZE_LEVEL else (level,)
    choices = product(levels, (profile, False), (lto, False))
    paths = (get_shipped_path(target, name, lto=for_link, profile=guided) for name, guided, for_link in choices)
    return next((path for path in paths if path.is_file()), None)


def shipped_model(target: str, level: str = _MINIMUM_SIZE_LEVEL, *, lto: bool = False, profile: bool = False) -> Model:
    """Load the pretrained model that `heuristics cc` uses. Raise `CompileError` if there is none.

    Parameters
    ----------
    target : str
        The architecture, such as `"x86_64"`, `"aarch64"` or `"thumb"`.
    level : str, default "-Oz"
        The optimisation level. The Thumb models for `"-Os"` and `"-O2"` trade bytes against cycles, and all others
        minimise bytes.
    lto : bool, default False
        Whether to prefer a model that was trained on whole programs at the link.
    profile : bool, default False
        Whether to prefer a model for code that is compiled with a profile. Such a model trades bytes against time.

    Returns
    -------
    Model
        A newly loaded model.
    """
    if not (path := _find_shipped_path(target, level, lto=lto, profile=profile)):
        settings = f"{target} {level}" if get_shipped_path(target).is_file() else target
        raise SetupError(f"no model is shipped for {settings}: train one, and pass it with --model")
    model, link_path = Model.load(path), get_shipped_path(target, lto=True)
    if not lto or model.objective != SIZE_OBJECTIVE or path == link_path or not link_path.is_file():
        return model
    # For bytes at a link, training on whole programs matters more than training at the right level.
    model = Model.load(link_path)
    return Model(target, level, model.classifiers, model.provenance)


def select_shipped_model(setup: Setup, *, is_link_time: bool = False) -> Model:
    return shipped_model(setup.target, setup.level, lto=is_link_time, profile=setup.has_profile)


@cache
def load_cold_code_model(target: str, *, lto: bool) -> Model:
    """Return the model that minimises bytes on `target`, or one that always answers no if none is shipped."""
    path = _find_shipped_path(target, _MINIMUM_SIZE_LEVEL, lto=lto)
    return Model.load(path) if path else Model(target, _MINIMUM_SIZE_LEVEL, {})
